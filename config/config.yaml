# The full study. README.md explains each key; quick.yaml overrides some of them.
name: full
reduced: false
block_size: 25

# The experiments whose times are compared.
interleave:
  [elm-literal, svm, svm-libsvm, svm-libsvm-nodes, svm-libsvm-converged, svm-tuned, svm-pca,
   svm-mnist, svm-scale, svm-scale-large, svm-sharded, svm-record]

measures:
  stages: {rows_at: [1, 30]}
  redraws: {draws: 10}
  thresholds: {values: [0.375, 0.5, 0.625, 0.75, 0.875]}
  margins: {values: [0.1, 0.25, 0.5, 1.0]}
  saturation: {margin: 0.01}

experiments:
  # The ELM paper: Tables 3 to 5, Figures 3 and 4.
  elm:
    datasets: &elm-sets [iris, mnist, satimage, segment, usps, vowel, wine]
    methods: &elms [relm-100, relm-3000, dsn, fdsn, selm, aeselm]
    seeds: 100
    # These take most of the time. Their splits are fixed, so only the weights vary.
    max_seeds: {mnist: 10, usps: 25, satimage: 25}
  elm-within-split:
    datasets: [iris, segment, wine]
    methods: *elms
    seeds: 10
    measures: [redraws]
  elm-search:
    datasets: *elm-sets
    methods: [relm-100-search]
    seeds: 10
    max_seeds: {mnist: 3}
    measures: [search]
  elm-literal:
    datasets: *elm-sets
    methods: &literals
      [literal-relm-100, literal-relm-3000, literal-dsn, literal-fdsn, literal-selm, literal-aeselm]
    seeds: 10
    max_seeds: {mnist: 3}
  elm-memory:
    datasets: *elm-sets
    methods: *literals
    seeds: 1
    measures: [memory]
  elm-directions:
    datasets: *elm-sets
    methods: [literal-selm]
    seeds: 1
    measures: [directions]
  elm-depth:
    datasets: [segment]
    methods: [dsn-deep, fdsn-deep, selm-deep, aeselm-deep]
    seeds: 30
    measures: [stages]
  elm-grid:
    datasets: [satimage]
    methods: [dsn-grid, fdsn-grid]
    seeds: 5
    measures: [stages]

  # Why the ELM numbers differ. Iris's split needs no more than elm and elm-within-split.
  elm-saturation:
    datasets: [mnist, mnist-binary, usps, satimage, satimage-binary, satimage-repeated]
    methods: [relm-100, fdsn, relm-100-scaled, fdsn-scaled]
    seeds: 10
    max_seeds: {mnist: 5, mnist-binary: 5}
    measures: [saturation]
  elm-smoothed-usps:
    datasets: [usps, usps-blurred]
    methods: *elms
    seeds: 10
  elm-segment-repeats:
    datasets: [segment, segment-distinct]
    methods: *elms
    seeds: 25
  elm-baselines:
    datasets: *elm-sets
    methods: [fdsn, relm-3000, relm-3000-own-c, relm-equal-size, relm-equal-size-own-c]
    seeds: 5
    max_seeds: {mnist: 3}

  # The SVM paper: Figures 5 and 6, Charts 1 and 2, with both preprocessing variants.
  svm: &svm
    datasets: &variants [covertype, covertype-inferred]
    sizes: &paper-sizes [5000, 10000, 15000, 20000, 25000, 50000, 75000, 100000]
    methods: [svc, cascade-one-pass, cascade-converged, cascade-knn, knn]
    seeds: 5
    max_seeds: {15000: 3, 20000: 3, 50000: 3, 75000: 2, 100000: 3}
  svm-nodes:
    <<: *svm
    methods: [cascade-one-pass, cascade-converged, cascade-knn]
    measures: &nodes [work, critical_path]
  svm-vote:
    <<: *svm
    methods: [cascade-knn]
    measures: [ballot, thresholds]
  svm-layers:
    datasets: *variants
    sizes: [10000, 25000]
    methods: [cascade-one-pass]
    seeds: 3
    measures: [layers]
  # These take about half of the study's time, so the second variant omits the largest sizes.
  svm-libsvm: &libsvm
    datasets: *variants
    sizes: *paper-sizes
    methods: [libsvm-svc]
    seeds: 5
    max_seeds: {10000: 3, 15000: 2, 20000: 2, 25000: 2, 50000: 2, 75000: 2, 100000: 2}
    max_size: {covertype-inferred: 25000}
  svm-libsvm-nodes:
    <<: *libsvm
    methods: [libsvm-cascade-one-pass, libsvm-cascade-knn]
    measures: *nodes
  svm-libsvm-converged:
    <<: *libsvm
    sizes: [5000, 10000]
    methods: [libsvm-cascade-converged]
    seeds: 3
    measures: *nodes

  # The same comparison where C and γ do not underfit.
  svm-tuned: &tuned
    datasets: *variants
    sizes: [5000, 25000]
    methods: [tuned-svc, tuned-cascade-one-pass, tuned-cascade-converged, tuned-cascade-knn, knn]
    seeds: 5
    max_seeds: {25000: 3}
  svm-tuned-vote:
    <<: *tuned
    methods: [tuned-cascade-knn]
    measures: [ballot]

  # Why the SVM numbers differ. The sweep of R is svm-vote's thresholds.
  svm-preprocessing:
    datasets: [covertype-raw, covertype, covertype-zscores, covertype-inferred]
    sizes: [5000, 25000, 100000]
    methods: [knn]
    seeds: 5
    max_seeds: {100000: 3}
  svm-block-size:
    datasets: [covertype]
    sizes: [50000]
    methods: [cascade-knn, cascade-knn-block]
    seeds: 3
    measures: [ballot, critical_path]

  # P against R. A post hoc trial suggested P = 4, so these seeds are new.
  svm-voters:
    datasets: *variants
    sizes: *paper-sizes
    methods: [cascade-knn-voters]
    seeds: 3
    first_seed: 100
    measures: [thresholds]
  # The paper's sizes may count the training rows alone. These samples have that many.
  svm-training-sizes:
    datasets: *variants
    sizes: [5556, 11111, 16667, 22222, 27778, 55556, 83333, 111111]
    methods: [cascade-knn]
    seeds: 3
    measures: [thresholds]
  # The rule in the paper's abstract, on the models that `svm` has fitted.
  svm-margin:
    <<: *svm
    methods: [cascade-knn]
    measures: [margins]
  # The paper's step that chooses the block size. These samples have 1,500 to 24,000 training rows.
  svm-block-choice:
    datasets: *variants
    sizes: [1667, 3333, 6667, 13333, 26667]
    methods: [svc]
    seeds: 5
    first_seed: 100

  # The SVM paper's future work on dimension reduction, and a second data set.
  svm-pca:
    datasets: [covertype]
    sizes: [25000]
    methods: [svc, pca-10-svc, pca-20-svc, cascade-knn, pca-10-cascade-knn, pca-20-cascade-knn]
    seeds: 5
  # These samples have 6,000 and 24,000 training rows.
  svm-mnist: &mnist
    datasets: [mnist]
    sizes: [7000, 28000]
    methods: [tuned-svc, tuned-cascade-one-pass, tuned-cascade-knn, knn]
    seeds: 3
    max_seeds: {28000: 2}
  svm-mnist-vote:
    <<: *mnist
    methods: [tuned-cascade-knn]
    measures: [ballot]

  # Beyond the papers.
  elm-default:
    datasets: *elm-sets
    methods: [relm-100, fdsn, relm-100-default, fdsn-default]
    seeds: 10
  elm-stream:
    datasets: [covertype-zscores]
    sizes: [100000]
    methods:
      [stream-fdsn, stream-fdsn-forgetting, stream-relm, stream-relm-forgetting, stream-sgd, stream-mlp]
    seeds: 2
    measures: [stream]
  svm-scale:
    datasets: [covertype-inferred]
    sizes: [5000, 25000, 100000]
    methods: &contenders [cell-svc, svc, knn, cascade-knn]
    seeds: 5
    max_seeds: {100000: 3}
  svm-scale-large:
    datasets: [covertype-inferred]
    sizes: [150000]
    methods: *contenders
    seeds: 2
  svm-sharded:
    datasets: [covertype-inferred]
    sizes: [25000]
    methods: [svc, sharded-svc, cascade-one-pass, cascade-converged]
    seeds: 2
    measures: [rounds]
  svm-record:
    datasets: [covertype-record]
    methods: [record-svc, record-cell-svc]
    seeds: 2
