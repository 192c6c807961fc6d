# The candidate methods of `stackcade compare`. Ties go to the first, but never to a baseline.
#
# about           The method's description in the report.
# classification, regression
#                 The estimator for each supported task.
# params          Estimator parameters common to both tasks.
# search          The hyperparameter search: a key of stackcade.study.searches.SEARCHES.
# tuning          The report's description of the search, or of the estimator's internal tuning.
# class_weight    The value of `class_weight` if the metric is balanced_accuracy. The SVMs have
#                 none, because their search chooses the weights.
# min_rows, max_rows, optional
#                 Unless --methods names it, a method is skipped if the table's row count is
#                 outside these limits, or if it is optional.
methods:
  Majority:
    about: Always the commonest class, which any useful model must beat
    classification: {estimator: sklearn.dummy.DummyClassifier}
  Mean:
    about: Always the mean, which any useful model must beat
    regression: {estimator: sklearn.dummy.DummyRegressor}
  Linear:
    about: A weighted sum of the columns, by logistic or ridge regression
    classification: {estimator: sklearn.linear_model.LogisticRegression, params: {max_iter: 1000}}
    regression: {estimator: sklearn.linear_model.Ridge}
    class_weight: balanced
  KNN:
    about: The vote or the mean of the five nearest training rows
    classification: {estimator: sklearn.neighbors.KNeighborsClassifier}
    regression: {estimator: sklearn.neighbors.KNeighborsRegressor}
    # Brute force keeps a search tree's types out of the saved model.
    params: {algorithm: brute}
  RandomForest:
    about: The average of 100 decision trees, each grown on a random sample
    classification: {estimator: sklearn.ensemble.RandomForestClassifier}
    regression: {estimator: sklearn.ensemble.RandomForestRegressor, params: {max_features: 0.5}}
    class_weight: balanced_subsample  # Its "balanced" fails on labels such as "007".
    max_rows: 100000
  HistGradientBoosting:
    about: Small decision trees, each correcting the errors of those before it
    classification:
      {estimator: sklearn.ensemble.HistGradientBoostingClassifier, params: {learning_rate: 0.15}}
    regression:
      {estimator: sklearn.ensemble.HistGradientBoostingRegressor, params: {learning_rate: 0.05}}
    # The search selects the iteration count, so the final fit needs no validation rows.
    params: {early_stopping: false, l2_regularization: 1.0, max_features: 0.5}
    search: boosting
    tuning: The size and number of trees, on validation rows
    class_weight: balanced
  ELM:
    about: A neural network with one random hidden layer
    classification: {estimator: stackcade.ELMClassifier}
    regression: {estimator: stackcade.ELMRegressor}
    tuning: &penalty Only the penalty, by generalized cross-validation
    class_weight: balanced
  FDSN:
    about: A fast stack of small ELMs, each passing its hidden layer to the next
    classification: {estimator: stackcade.FDSNClassifier}
    regression: {estimator: stackcade.FDSNRegressor}
    tuning: *penalty
    class_weight: balanced
  DSN:
    about: A stack of small ELMs, each seeing the predictions of all before it
    classification: {estimator: stackcade.DSNClassifier}
    regression: {estimator: stackcade.DSNRegressor}
    tuning: *penalty
    class_weight: balanced
    max_rows: 100000
  StackedELM:
    about: A stack of small ELMs, each keeping the strongest nodes of the one before it
    classification: {estimator: stackcade.StackedELMClassifier}
    tuning: *penalty
    class_weight: balanced
    max_rows: 100000
  SVC:
    about: The exact support vector machine, with an RBF kernel
    classification: {estimator: stackcade.SVC, params: {probability: true}}
    search: svm
    tuning: &svc C, γ and, for a balanced or ranking metric, the class weights, on validation rows
    max_rows: 500000
  SVR:
    about: Exact support vector regression, with an RBF kernel
    regression: {estimator: stackcade.SVR}
    search: svm
    tuning: &svr C, γ and ε, on validation rows
    max_rows: 100000
  # On fewer rows, these two have a single cell, and are equivalent to SVC and SVR.
  CellSVC:
    about: One SVM for each region of the rows, which is faster on large tables
    classification: {estimator: stackcade.CellSVC, params: {probability: true}}
    search: svm
    tuning: *svc
    min_rows: 8000
  CellSVR:
    about: One SVR for each region of the rows, which is faster on large tables
    regression: {estimator: stackcade.CellSVR}
    search: svm
    tuning: *svr
    min_rows: 8000
  # A cascade distributes a large fit, which has no benefit on a small table.
  CascadeKNN:
    about: >-
      SVMs on shares of the rows vote, and the nearest rows settle close votes. Its probabilities
      go by its label alone
    classification: {estimator: stackcade.CascadeKNNClassifier}
    search: svm
    tuning: *svc
    min_rows: 8000
    max_rows: 100000
  CascadeSVC:
    about: The model of SVC, reached by merging the support vectors of shares of the rows.
      Its probabilities go by its label alone
    classification: {estimator: stackcade.CascadeSVC}
    search: svm
    tuning: *svc
    optional: true

# The default number of splits, for a table with more rows than the key.
seeds: {0: 5, 5000: 3, 20000: 2, 100000: 1}
