$schema: https://json-schema.org/draft/2020-12/schema
description: A user's table, as an entry of the config's data sets.
type: object
additionalProperties: false
properties:
  table: &text {type: string}
  target: *text
  drop: {type: array, items: *text}
  group: *text
  time: *text
  test: *text
  task: {enum: [classification, regression]}
  types:
    type: object
    propertyNames: *text
    additionalProperties: {enum: [number, category, date, date-dmy, date-mdy, date-ymd]}
  missing_values: &numbers {type: array, items: {type: [number, string]}}
  real_values: *numbers
  separator: *text
  decimal: {enum: [".", ","]}
  header: {type: boolean}
  rows: &count {type: integer, minimum: 1}
  columns: *count
