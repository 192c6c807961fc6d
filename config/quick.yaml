# The papers' own experiments at a reduced scale. Keys here replace the same keys in config.yaml.
name: quick
reduced: true

# The side experiments also have reduced settings below. To include them, add: --config 'skip=[]'
skip:
  [elm-within-split, elm-saturation, elm-smoothed-usps, elm-segment-repeats, elm-default, elm-stream,
   svm-libsvm-converged, svm-tuned, svm-tuned-vote, svm-preprocessing, svm-block-size, svm-voters,
   svm-training-sizes, svm-block-choice, svm-pca, svm-mnist, svm-mnist-vote, svm-scale,
   svm-scale-large, svm-sharded, svm-record]

measures:
  redraws: {draws: 3}

methods:
  dsn-grid: {sweep: &widths {n_hidden: [50, 100]}}
  fdsn-grid: {sweep: *widths}
  cascade-knn-block: {sweep: {block_size: [300, 600]}}

experiments:
  # MNIST would take most of the time.
  elm: {seeds: 2, datasets: &without-mnist [iris, satimage, segment, usps, vowel, wine]}
  elm-within-split: {seeds: 2}
  elm-search: {seeds: 2, datasets: &small-sets [iris, segment, vowel, wine]}
  elm-literal: {seeds: 2, datasets: *small-sets}
  elm-memory: {datasets: *small-sets}
  elm-directions: {datasets: *small-sets}
  elm-depth: {seeds: 2}
  elm-grid: {seeds: 2}
  elm-saturation: {seeds: 2}
  elm-smoothed-usps: {seeds: 2}
  elm-segment-repeats: {seeds: 2}
  elm-baselines: {seeds: 2, datasets: *small-sets}
  svm: &two-sizes {seeds: 2, sizes: [5000, 10000], max_size: {covertype-inferred: 5000}}
  svm-nodes: {seeds: 2, sizes: [5000]}
  svm-vote: *two-sizes
  svm-layers: &smallest {seeds: 2, sizes: [5000]}
  svm-libsvm: *smallest
  svm-libsvm-nodes: *smallest
  svm-libsvm-converged: {seeds: 1, sizes: [5000]}
  svm-tuned: *smallest
  svm-tuned-vote: *smallest
  svm-preprocessing: {seeds: 2, sizes: [5000, 25000]}
  svm-block-size: {seeds: 2, sizes: [10000]}
  svm-voters: *smallest
  svm-training-sizes: {seeds: 2, sizes: [5556]}
  svm-margin: *smallest
  svm-block-choice: {seeds: 2, sizes: [3333, 6667, 13333]}
  svm-pca: *smallest
  svm-mnist: &mnist {seeds: 2, sizes: [1400]}
  svm-mnist-vote: *mnist
  elm-default: {seeds: 2, datasets: *without-mnist}
  elm-stream: {seeds: 2, sizes: [15000]}
  svm-scale: {seeds: 2, sizes: [5000, 10000]}
  svm-scale-large: {sizes: [25000]}
  svm-sharded: {seeds: 1, sizes: [5000]}
  svm-record: {seeds: 2, sizes: [25000]}

datasets:
  covertype: &fewer-test-rows {max_test_rows: 2000}
  covertype-inferred: *fewer-test-rows
  covertype-record: *fewer-test-rows
  covertype-raw: *fewer-test-rows
  covertype-zscores: *fewer-test-rows
