# The papers' claims, and the rules that judge them. docs/methods.md explains both.
rules:
  confidence: 0.9
  cell_tolerance: 0.015
  cell_deviations: 2
  size_tolerance: 0.02
  similar_within: 0.02
  negligible_gain: 0.005
  about_as_long: 2
  min_share_run: 0.25
  gigabits_per_second: 1

# Each claim of a paper gets a verdict under each of its preprocessing variants.
readings:
  SVM:
    - dataset: covertype
      name: 54 features in [0, 1]
      origin: The paper counts 54 attributes, and this is the usual scaling for LIBSVM. It was our initial choice.
    - dataset: covertype-inferred
      name: 10 standardized features
      origin: These are the continuous features. We selected this variant post hoc, because it reproduces the accuracies of plain KNN in Chart 1, so those accuracies count towards no verdict.

# What was changed after the first results were published, for all claims or those listed.
# first-verdicts.csv has the verdicts of that time.
revisions:
  inconclusive:
    change: A claim is inconclusive, and not refuted, if its unclear cases could make it hold in part.
    reason: An interval that crosses a bound is evidence for neither side.
  not-worse:
    claims: [fdsn-similar, stacks-match-relm, close-to-knn, ends-close, prediction-as-fast]
    change: “Similar” is tested as non-inferiority, in both papers.
    reason: A claim of similar performance is not contradicted when the method performs better.
  time-intervals:
    claims: [half-of-isolated, half-of-one-pass, half-of-converged, one-pass-overtakes, converged-overtakes,
             prediction-as-fast, cascade-idles, cascade-stops-filtering, cascade-slows]
    change: A timing needs a confidence interval, and so at least two seeds. Compared methods are interleaved, and have equal kernel caches.
    reason: A drift in the machine's speed could decide a single seed. The first run gave the isolated SVM a larger cache than each node.
  warm-up:
    claims: [stacks-faster, fdsn-fastest]
    change: The timed ELMs are interleaved and warmed up on each data set, and all but MNIST have more seeds. S-ELM's time excludes our completion of its basis.
    reason: Cold starts, drift, and work that the paper does not do are not part of a method's cost.
  largest-size:
    claims: [one-pass-overtakes, converged-overtakes]
    change: Overtaking is judged by measured time at the paper's largest size. An intermediate revision judged it by a count of kernel values.
    reason: The paper says “at the end”. The count assumes one machine per node, and can disagree with the measured time.
  relative-size:
    claims: [elm-sizes]
    change: The tolerance for a model size is relative, and no longer absolute.
    reason: The sizes span three orders of magnitude.
  dead-arrays:
    claims: [fdsn-least-memory]
    change: Every reference ELM frees each array after its last use.
    reason: Otherwise the peak memory depends on which temporary arrays our code retains.
  whole-curves:
    claims: [rises-with-l, rises-with-s]
    change: Figure 4 is judged for L and S separately, by whether any larger value improves on the smallest. The first rule compared the grid's corners, and an intermediate one fitted a line.
    reason: The paper says only that accuracy “can be increased”, and a plateau dominates a fitted line.
  scaled-control:
    claims: [binary-inputs]
    change: FDSN with smaller weights is compared with an R-ELM that has them too, and not with plain FDSN.
    reason: The claim concerns stacking, so a gain that a single network shares is no evidence for it.
  selected-cells:
    claims: [svm-accuracies]
    change: Only the accuracies of Cascade-KNN count. Those of plain KNN are reported separately.
    reason: KNN's accuracies selected the second preprocessing variant, so counting them was circular.

# central   the abstract, the conclusion or the main table of accuracy rests on it, and no other
#           central claim makes the same point
# check     a function of stackcade.study.checks, which gets `options` and gives the cases
# most      the paper says "usually", "many" or "most", so more than half of the cases suffice
# beside    further verdicts, each with some options changed, that never decide the first
# evidence  the section of the report that shows the cases
claims:
  elm-accuracies:
    paper: ELM
    where: Table 3
    text: The published test accuracies are reproduced.
    central: true
    evidence: elm-accuracy
    check: elm.accuracies_reproduce
  fdsn-similar:
    paper: ELM
    where: Abstract, §4.2
    text: FDSN is about as accurate as the other stacks, except on MNIST and USPS.
    central: true
    evidence: elm-accuracy
    check: elm.accuracy
    options:
      methods: [fdsn]
      rivals: &other-stacks [dsn, selm, aeselm]
      expect: not worse
      datasets: &not-digits [iris, satimage, segment, vowel, wine]
  fdsn-above-relm:
    paper: ELM
    where: §4.2
    text: FDSN is more accurate than R-ELM-100, except on MNIST and USPS.
    evidence: elm-accuracy
    check: elm.accuracy
    options: {methods: [fdsn], rivals: [relm-100], expect: above, datasets: *not-digits}
  stacks-match-relm:
    paper: ELM
    where: §4.2
    text: Stacks are usually about as accurate as R-ELM-3000.
    central: true
    most: true
    evidence: elm-accuracy
    check: elm.accuracy
    options: {methods: &stacks [dsn, fdsn, selm, aeselm], rivals: [relm-3000], expect: not worse}
  worse-on-digits:
    paper: ELM
    where: §4.2
    text: On MNIST and USPS, DSN and FDSN are less accurate than the other stacks and R-ELM-3000.
    evidence: elm-accuracy
    check: elm.accuracy
    options:
      methods: [dsn, fdsn]
      rivals: [selm, aeselm, relm-3000]
      expect: below
      datasets: [mnist, usps]
  search-finds-c:
    paper: ELM
    where: §4.2, Table 5
    text: The cross-validated search finds the published C.
    evidence: elm-setup
    check: elm.search_finds_c
    beside: {If a C that validates as well counts: {or_as_good: true}}
  stacks-faster:
    paper: ELM
    where: §4.2
    text: Stacks usually train faster than R-ELM-3000.
    most: true
    evidence: elm-time
    check: elm.cost
    options: {of: training time, methods: *stacks, rivals: [relm-3000]}
  fdsn-fastest:
    paper: ELM
    where: Abstract, §4.2
    text: FDSN is the fastest stack to train.
    central: true
    evidence: elm-time
    check: elm.cost
    options: {of: training time, methods: [fdsn], rivals: *other-stacks}
  fdsn-faster-than-relm:
    paper: ELM
    where: §4.2
    text: On most data sets FDSN trains faster than R-ELM-3000.
    most: true
    evidence: elm-time
    check: elm.cost
    options: {of: training time, methods: [fdsn], rivals: [relm-3000]}
  elm-sizes:
    paper: ELM
    where: Table 5
    text: The published model sizes are reproduced.
    evidence: elm-size
    check: elm.sizes_reproduce
  fdsn-smallest:
    paper: ELM
    where: Abstract, §3.3, §4.2
    text: FDSN is the smallest stack.
    central: true
    evidence: elm-size
    check: elm.cost
    options: {of: size, methods: [fdsn], rivals: *other-stacks}
  fdsn-a-third:
    paper: ELM
    where: §4.2
    text: In many cases FDSN is over 3 times smaller than any other stack.
    most: true
    evidence: elm-size
    check: elm.cost
    options: {of: size, methods: [fdsn], rivals: *other-stacks, times_less: 3}
  fdsn-smaller-than-relm:
    paper: ELM
    where: §4.2
    text: On most data sets FDSN is smaller than R-ELM-3000.
    most: true
    evidence: elm-size
    check: elm.cost
    options: {of: size, methods: [fdsn], rivals: [relm-3000]}
  fdsn-least-memory:
    paper: ELM
    where: §1, §3.2, §5
    text: FDSN needs less memory to train than the other stacks.
    evidence: elm-size
    check: elm.cost
    options: {of: memory, methods: [fdsn], rivals: *other-stacks}
  # This follows from the algebra. The trials only confirm it on real weights.
  selm-needs-outputs:
    paper: ELM
    where: §3.1
    text: S-ELM cannot be used with one output, because its PCA then has no components.
    evidence: elm-setup
    check: elm.no_directions
  modules-improve:
    paper: ELM
    where: §4.2, Figure 3
    text: On Segment, more modules improve all four stacks.
    evidence: elm-depth
    check: elm.further_modules
    options: {methods: *stacks, start: 1, end: 30, expect: above}
  dsn-levels-off:
    paper: ELM
    where: §4.2, Figure 3
    text: On Segment, DSN and FDSN level off by 30 modules.
    evidence: elm-depth
    check: elm.further_modules
    options: {methods: [dsn, fdsn], start: 30, expect: level}
  selm-still-gains:
    paper: ELM
    where: §4.2, Figure 3
    text: On Segment, S-ELM and AE-S-ELM still gain after 30 modules.
    evidence: elm-depth
    check: elm.further_modules
    options: {methods: [selm, aeselm], start: 30, expect: above}
  rises-with-l:
    paper: ELM
    where: §4.2, Figure 4
    text: On SatImage, more neurons per module, L, can increase accuracy.
    evidence: elm-grid
    check: elm.grid_trends
    options: {along: L, at: [1, 3, 10, 30, 100], best_of: [200, 400, 600, 800, 1000]}
    beside: &line {By a line fitted to the whole curve: {best_of: []}}
  rises-with-s:
    paper: ELM
    where: §4.2, Figure 4
    text: On SatImage, more modules, S, can increase accuracy.
    evidence: elm-grid
    check: elm.grid_trends
    options: {along: S, best_of: [3, 10, 30, 100]}
    beside: *line
  binary-inputs:
    paper: ELM
    where: §4.2
    text: Nearly binary inputs could be why FDSN performs poorly on MNIST and USPS.
    evidence: saturation
    check: elm.binary_inputs

  half-of-isolated:
    paper: SVM
    where: §4.2, Figure 5, §5
    text: Cascade-KNN always trains in under half the time of the isolated SVM.
    central: true
    says: under 0.5×
    evidence: svm-time
    check: svm.training_time
    options: {method: cascade-knn, rival: svc, times_less: 2}
    beside:
      <<: &other-clocks
        Projected to a machine for each node: {clock: projected}
        By counted kernel values: {clock: counted}
        With our solver: {clock: ours}
      With our solver, at tuned C and γ: {clock: tuned, sizes: [5000, 25000, 100000]}
  half-of-one-pass:
    paper: SVM
    where: §4.2, Figure 5
    text: Cascade-KNN always trains in under half the time of the one-pass cascade.
    says: under 0.5×
    evidence: svm-time
    check: svm.training_time
    options: {method: cascade-knn, rival: cascade-one-pass, times_less: 2}
    beside: *other-clocks
  half-of-converged:
    paper: SVM
    where: §4.2, Figure 5
    text: Cascade-KNN always trains in under half the time of the converged cascade.
    says: under 0.5×
    evidence: svm-time
    check: svm.training_time
    options: {method: cascade-knn, rival: cascade-converged, times_less: 2}
    beside: *other-clocks
  cascade-slower-when-small:
    paper: SVM
    where: §4.2, Figure 5
    text: On the smallest sample the one-pass cascade is slower than the isolated SVM.
    says: over 1×
    evidence: svm-time
    check: svm.training_time
    options: {method: cascade-one-pass, rival: svc, sizes: [5000], slower: true}
    beside:
      The converged cascade: {method: cascade-converged}
      With our solver: {clock: ours}
  one-pass-overtakes:
    paper: SVM
    where: §4.2, Figure 5
    text: At the largest size the one-pass cascade trains faster than the isolated SVM.
    says: under 1×
    evidence: svm-time
    check: svm.training_time
    options: {method: cascade-one-pass, rival: svc, sizes: [100000]}
    beside:
      By counted kernel values: {clock: counted}
      With our solver: {clock: ours}
  converged-overtakes:
    paper: SVM
    where: §4.2, Figure 5
    text: At the largest size the converged cascade trains faster than the isolated SVM (timed with our solver).
    says: under 1×
    evidence: svm-time
    check: svm.training_time
    options: {method: cascade-converged, rival: svc, sizes: [100000], clock: ours}
    beside: {By counted kernel values: {clock: counted}}
  prediction-as-fast:
    paper: SVM
    where: §4.2
    text: Cascade-KNN predicts in about the time of the isolated SVM.
    says: about 1×
    evidence: svm-time
    check: svm.prediction_time
    beside: {With our solver: {clock: ours}}
  cascade-idles:
    paper: SVM
    where: §3, problem 1
    text: Merging in pairs leaves most of the cascade's nodes idle.
    evidence: svm-nodes
    check: svm.nodes_idle
  cascade-stops-filtering:
    paper: SVM
    where: §3, problem 2
    text: The cascade's last layer keeps a larger fraction of its rows than the first.
    evidence: svm-nodes
    check: svm.last_layer_exceeds_first
    options: {column: kept_share}
  cascade-slows:
    paper: SVM
    where: §3, problem 3
    text: The cascade's last layer trains more slowly than the first.
    evidence: svm-nodes
    check: svm.last_layer_exceeds_first
    options: {column: cpu_seconds}
  cascade-accuracy-levels:
    paper: SVM
    where: §3, problem 2
    text: The cascade's accuracy almost stops rising in its last layers.
    evidence: svm-nodes
    check: svm.last_merge_gains_nothing
  cascade-less-accurate:
    paper: SVM
    where: Abstract
    text: The one-pass cascade is less accurate than the isolated SVM.
    central: true
    evidence: svm-accuracy
    check: svm.accuracy
    options: {method: cascade-one-pass, rivals: [svc], expect: below}
    beside: &tuned {At tuned C and γ: {tuned: true, sizes: [5000, 25000, 100000]}}
  svm-accuracies:
    paper: SVM
    where: Chart 1
    text: The published accuracies of Cascade-KNN are reproduced.
    central: true
    evidence: svm-accuracy
    check: svm.accuracies_reproduce
    options: {methods: [cascade-knn]}
    beside: {Plain KNN: {methods: [knn]}}
  close-to-knn:
    paper: SVM
    where: §4.2, Chart 1
    text: Cascade-KNN is about as accurate as KNN.
    evidence: svm-accuracy
    check: svm.accuracy
    options: {method: cascade-knn, rivals: [knn], expect: not worse}
    beside: *tuned
  ends-close:
    paper: SVM
    where: §4.2, Figure 6, §5
    text: At the largest size Cascade-KNN is about as accurate as the isolated SVM and the cascade.
    central: true
    evidence: svm-accuracy
    check: svm.accuracy
    options:
      method: cascade-knn
      rivals: [svc, cascade-one-pass, cascade-converged]
      expect: not worse
      sizes: [100000]
  knn-raises-accuracy:
    paper: SVM
    where: Title, abstract, §5
    text: The KNN fallback raises the accuracy of the vote.
    central: true
    evidence: svm-vote
    check: svm.knn_adds_accuracy
    beside: *tuned
  knn-shares:
    paper: SVM
    where: Chart 2
    text: The published fractions of rows deferred to KNN are reproduced.
    evidence: svm-vote
    check: svm.shares_reproduce
  knn-share-falls:
    paper: SVM
    where: §4.2, Chart 2
    text: The fraction deferred to KNN falls as the sample grows.
    evidence: svm-vote
    check: svm.share_falls
