# A method is an estimator's import path and its parameters. README.md has the syntax.
methods:
  # The ELM paper's search for C (section 4.2). The first best candidate wins, so the largest C wins
  # a tie.
  relm-100-search: &paper-search
    estimator: sklearn.model_selection.GridSearchCV
    params:
      estimator:
        estimator: stackcade.ELMClassifier
        params: &module {init: uniform, probability: false, n_hidden: 100}
      cv:
        estimator: sklearn.model_selection.StratifiedKFold
        params: {n_splits: 5, shuffle: true}
      param_grid:
        C: [1024.0, 512.0, 256.0, 128.0, 64.0, 32.0, 16.0, 8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125,
            0.0625, 0.03125, 0.015625, 0.0078125, 0.00390625, 0.001953125, 0.0009765625]

  # The ELM paper's Table 2, with its weight initialization and the C of its Table 5. On any other
  # data set, its search selects C.
  relm-100:
    estimator: stackcade.ELMClassifier
    params: &elm
      <<: *module
      C: &paper-C
        search: *paper-search
        by_dataset:
          iris: 32.0
          mnist: 0.0078125
          mnist-binary: 0.0078125
          satimage: 1024.0
          satimage-binary: 1024.0
          satimage-repeated: 1024.0
          segment: 128.0
          segment-distinct: 128.0
          usps: 0.25
          usps-blurred: 0.25
          vowel: 1024.0
          wine: 2.0
  relm-3000:
    estimator: stackcade.ELMClassifier
    params: {<<: *elm, n_hidden: 3000}
  dsn:
    estimator: stackcade.DSNClassifier
    params: &stack {<<: *elm, n_modules: 30}
  fdsn:
    estimator: stackcade.FDSNClassifier
    params: *stack
  selm:
    estimator: stackcade.StackedELMClassifier
    params: &selm {<<: *stack, n_components: 50, autoencoder: false}
  aeselm:
    estimator: stackcade.StackedELMClassifier
    params: &aeselm {<<: *selm, autoencoder: true}

  # The same six in plain float64, so that our tuning decides no verdict about time.
  literal-relm-100:
    estimator: stackcade.study.literal.LiteralELM
    params: &literal {method: relm, n_hidden: 100, C: *paper-C}
  literal-relm-3000:
    estimator: stackcade.study.literal.LiteralELM
    params: {<<: *literal, n_hidden: 3000}
  literal-dsn:
    estimator: stackcade.study.literal.LiteralELM
    params: {<<: *literal, method: dsn, n_modules: 30}
  literal-fdsn:
    estimator: stackcade.study.literal.LiteralELM
    params: {<<: *literal, method: fdsn, n_modules: 30}
  literal-selm:
    estimator: stackcade.study.literal.LiteralELM
    params: {<<: *literal, method: selm, n_modules: 30, n_components: 50, seeded_basis: false}
  literal-aeselm:
    estimator: stackcade.study.literal.LiteralELM
    params: {<<: *literal, method: aeselm, n_modules: 30, n_components: 50, seeded_basis: false}

  # Figures 3 and 4.
  dsn-deep:
    estimator: stackcade.DSNClassifier
    params: &deep {<<: *stack, n_modules: 100}
  fdsn-deep:
    estimator: stackcade.FDSNClassifier
    params: *deep
  selm-deep:
    estimator: stackcade.StackedELMClassifier
    params: {<<: *selm, n_modules: 100}
  aeselm-deep:
    estimator: stackcade.StackedELMClassifier
    params: {<<: *aeselm, n_modules: 100}
  dsn-grid:
    estimator: stackcade.DSNClassifier
    params: *deep
    sweep: &widths {n_hidden: [100, 200, 400, 600, 800, 1000]}
  fdsn-grid:
    estimator: stackcade.FDSNClassifier
    params: *deep
    sweep: *widths

  # Departures from the ELM paper. A C of null is chosen by generalized cross-validation.
  fdsn-scaled:
    estimator: stackcade.FDSNClassifier
    params: {<<: *stack, init: scaled}
  relm-100-scaled:
    estimator: stackcade.ELMClassifier
    params: {<<: *elm, init: scaled}
  relm-100-default:
    estimator: stackcade.ELMClassifier
    params: {n_hidden: 100}
  fdsn-default:
    estimator: stackcade.FDSNClassifier
    params: {n_hidden: 100, n_modules: 30}
  relm-3000-own-c:
    estimator: stackcade.ELMClassifier
    params: {<<: *elm, n_hidden: 3000, C: null}
  relm-equal-size:
    estimator: stackcade.ELMClassifier
    params: &equal-size
      <<: *elm
      # As many parameters as fdsn, by section 3.3: L + 2(S − 1)mL / (d + m + 1).
      n_hidden:
        by_dataset:
          {iris: 2275, mnist: 173, satimage: 909, segment: 1604, usps: 317, vowel: 3000, wine: 1124}
  relm-equal-size-own-c:
    estimator: stackcade.ELMClassifier
    params: {<<: *equal-size, C: null}

  # One pass in batches. All have their defaults, but for a memory of about two batches.
  stream-fdsn: &one-pass-of
    estimator: stackcade.study.one_pass.OnePass
    params: {batch_size: &batch 1000, estimator: {estimator: stackcade.FDSNClassifier}}
  stream-fdsn-forgetting:
    <<: *one-pass-of
    params:
      batch_size: *batch
      estimator: {estimator: stackcade.FDSNClassifier, params: &forget {forgetting_factor: 0.9995}}
  stream-relm:
    <<: *one-pass-of
    params: {batch_size: *batch, estimator: {estimator: stackcade.ELMClassifier}}
  stream-relm-forgetting:
    <<: *one-pass-of
    params: {batch_size: *batch, estimator: {estimator: stackcade.ELMClassifier, params: *forget}}
  stream-sgd:
    <<: *one-pass-of
    params: {batch_size: *batch, estimator: {estimator: sklearn.linear_model.SGDClassifier}}
  stream-mlp:
    <<: *one-pass-of
    params: {batch_size: *batch, estimator: {estimator: sklearn.neural_network.MLPClassifier}}

  # The SVM paper's section 4.2. It gives no size of cache, so all have the same.
  svc:
    estimator: stackcade.SVC
    params: &svm {C: 2.46, gamma: 0.66, cache_size: 2000}
  cascade-one-pass:
    estimator: stackcade.CascadeSVC
    params: &one-pass {<<: *svm, n_nodes: 8, max_passes: 1}
  cascade-converged:
    estimator: stackcade.CascadeSVC
    params: &converged {<<: *one-pass, max_passes: null}
  cascade-knn:
    estimator: stackcade.CascadeKNNClassifier
    params: &cascade-knn
      {<<: *svm, n_nodes: 8, block_size: 6000, vote_threshold: 0.5, n_neighbors: 5}
  knn:
    estimator: sklearn.neighbors.KNeighborsClassifier
    params: {n_neighbors: 5}

  # The same SVMs on scikit-learn's solver, as the paper had them. Only their times are used, and
  # they predict slowly.
  libsvm-svc:
    estimator: sklearn.svm.SVC
    params: *svm
    max_test_rows: &few-test-rows 2000
  libsvm-cascade-one-pass:
    estimator: stackcade.CascadeSVC
    params: {<<: *one-pass, solver: libsvm}
    max_test_rows: *few-test-rows
  libsvm-cascade-converged:
    estimator: stackcade.CascadeSVC
    params: {<<: *converged, solver: libsvm}
    max_test_rows: *few-test-rows
  libsvm-cascade-knn:
    estimator: stackcade.CascadeKNNClassifier
    params: {<<: *cascade-knn, solver: libsvm}
    max_test_rows: *few-test-rows

  # The same SVMs with the C and γ that suit the exact SVM, chosen on each trial's training rows.
  tuned-svc:
    estimator: stackcade.SVC
    params: *svm
    tune: &search {estimator: stackcade.SVCCV}
  tuned-cascade-one-pass: {estimator: stackcade.CascadeSVC, params: *one-pass, tune: *search}
  tuned-cascade-converged: {estimator: stackcade.CascadeSVC, params: *converged, tune: *search}
  tuned-cascade-knn: {estimator: stackcade.CascadeKNNClassifier, params: *cascade-knn, tune: *search}

  # The exact SVM, with its rows sharded over the workers that the cascades' nodes run on.
  sharded-svc: {estimator: stackcade.SVC, params: *svm, partitions: 8}

  # The settings with which the record benchmark is always run.
  record-svc:
    estimator: stackcade.SVC
    params: &record {C: 32.0, gamma: 32.0}
  record-cell-svc:
    estimator: stackcade.CellSVC
    params: *record

  # Departures from the SVM paper.
  cascade-knn-block:
    estimator: stackcade.CascadeKNNClassifier
    params: *cascade-knn
    sweep: {block_size: [750, 1500, 3000]}
  cascade-knn-voters:
    estimator: stackcade.CascadeKNNClassifier
    params: *cascade-knn
    sweep: {n_nodes: [4, 8, 16]}
  pca-10-svc:
    estimator: sklearn.pipeline.Pipeline
    params:
      steps:
        - &pca-10 [pca, {estimator: sklearn.decomposition.PCA, params: {n_components: 10}}]
        - &svc-step [svm, {estimator: stackcade.SVC, params: *svm}]
  pca-20-svc:
    estimator: sklearn.pipeline.Pipeline
    params:
      steps:
        - &pca-20 [pca, {estimator: sklearn.decomposition.PCA, params: {n_components: 20}}]
        - *svc-step
  pca-10-cascade-knn:
    estimator: sklearn.pipeline.Pipeline
    params:
      steps:
        - *pca-10
        - &cascade-knn-step [svm, {estimator: stackcade.CascadeKNNClassifier, params: *cascade-knn}]
  pca-20-cascade-knn:
    estimator: sklearn.pipeline.Pipeline
    params: {steps: [*pca-20, *cascade-knn-step]}
  cell-svc:
    estimator: stackcade.CellSVC
    params: {C: 2.46, gamma: 0.66}
