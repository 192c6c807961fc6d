$schema: https://json-schema.org/draft/2020-12/schema
description: The config's sections on the run, its methods and its experiments.
type: object
required: [name, block_size, measures, methods, experiments]
additionalProperties: false
properties:
  # Names become parts of paths. reports/reference/ and reports/redraw/ belong to other rules.
  name:
    allOf: [&name {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_.-]*$"}]
    not: {enum: [reference, redraw]}
  reduced: {type: boolean}
  only: &names {type: array, minItems: 1, uniqueItems: true, items: *name}
  skip: {type: array, uniqueItems: true, items: *name}
  interleave: {type: array, uniqueItems: true, items: *name}
  block_size: &count {type: integer, minimum: 1}

  measures:
    type: object
    additionalProperties: false
    properties:
      stages:
        additionalProperties: false
        properties: {rows_at: {type: array, items: *count}}
      redraws:
        additionalProperties: false
        properties: {draws: *count}
      thresholds:
        additionalProperties: false
        properties: {values: {type: array, minItems: 1, items: &fraction {type: number, minimum: 0, maximum: 1}}}
      margins:
        additionalProperties: false
        properties: {values: {type: array, minItems: 1, items: {type: number, minimum: 0}}}
      saturation:
        additionalProperties: false
        properties: {margin: *fraction}

  methods:
    type: object
    propertyNames: *name
    additionalProperties:
      type: object
      required: [estimator]
      additionalProperties: false
      properties:
        estimator: {type: string}
        params: {type: object}
        tune: {type: object, required: [estimator]}
        max_test_rows: *count
        partitions: *count
        sweep:
          type: object
          minProperties: 1
          maxProperties: 1
          additionalProperties:
            {type: array, minItems: 1, uniqueItems: true, items: {anyOf: [{type: number}, *name]}}

  experiments:
    type: object
    propertyNames: *name
    additionalProperties:
      type: object
      required: [datasets, methods, seeds]
      additionalProperties: false
      properties:
        datasets: *names
        methods: *names
        sizes: {type: array, minItems: 1, uniqueItems: true, items: {type: integer, minimum: 0}}
        seeds: *count
        first_seed: {type: integer, minimum: 0}
        max_seeds: {type: object, additionalProperties: *count}
        max_size: {type: object, additionalProperties: *count}
        measures:
          type: array
          uniqueItems: true
          items:
            enum: [ballot, confusion, critical_path, directions, layers, margins, memory, redraws, residuals, rounds, saturation, scores, search, stages, stream, thresholds, work]

  # data.schema.yaml checks these.
  sources: {}
  datasets: {}
  originals: {}
  cluster: {}

  # `stackcade compare` writes this.
  compare: {}
