# What the papers leave open or get slightly wrong, and what this study does about it.
# `inferred` marks a choice that was made after seeing the paper's numbers.
- paper: ELM
  where: §2.1, §4.2
  point: The distribution of the random weights is not given.
  choice: Weights are uniform on (−1, 1) and biases on (0, 1), with no output intercept, as in the authors' toolbox.
- paper: ELM
  where: §2.2
  point: A module's estimated output could be its raw scores or its labels.
  choice: The next module gets the raw scores on the training rows, as in the toolbox.
- paper: ELM
  where: §2.3
  point: With m classes, the covariance that S-ELM decomposes has rank m − 1 at most, so most of the L′ components are rounding noise.
  choice: We keep the true directions, and complete the basis with seeded random orthonormal vectors. That costs a Gaussian draw and a QR in each module, so the timed version leaves it out.
- paper: ELM
  where: §2.3
  point: The autoencoder's regularization and biases are not given.
  choice: It uses the module's C, and the module keeps its biases, as in the toolbox.
- paper: ELM
  where: §2.3
  point: MNIST is said to have 768 dimensions. Table 1 has the right number, 784.
  choice: We use 784.
- paper: ELM
  where: §4.1, Table 3
  point: It is not said whether a data set with no test set is split once or for each repetition.
  choice: Each seed draws a new split. The deviations look like those of one split, so we show that spread too.
  inferred: true
- paper: ELM
  where: §4.1
  point: The version of USPS is not named.
  choice: We use the one distributed by Hastie, Tibshirani and Friedman, and try a smoothed copy beside it.
  inferred: true
- paper: ELM
  where: §4.2
  point: The search for C gives no rule for folds or ties.
  choice: Folds are shuffled and stratified, and the largest C wins a tie. The tables use the paper's C, not ours.
- paper: ELM
  where: §4.2, Table 4
  point: The text calls FDSN-ELM the fastest stack. On Iris the table has DSN-ELM ahead, by less than a deviation.
  choice: We test the text's claim on every data set.
- paper: ELM
  where: Table 5
  point: Segment's C reads "27" in our copy.
  choice: We take it as 2 to the power of 7.
- paper: ELM
  where: Table 5
  point: The table's "memory used" is not defined, and sections 1 and 5 also claim less memory in training.
  choice: We read it as stored parameters at 8 bytes each, in MiB, and measure memory in training separately.
  inferred: true
- paper: ELM
  where: §3.1, §3.3, Table 5
  point: The S-ELM sizes seem to include the output weights of every module, which the text says are not stored.
  choice: We count what prediction needs, which is section 3.3's formula.
  inferred: true
- paper: SVM
  where: §4.2
  point: Neither the scaling nor any choice of columns is stated.
  choice: Each claim gets a verdict with all 54 features in [0, 1], and one with the 10 continuous features standardized. We found the second by its match to Chart 1's KNN row.
  inferred: true
- paper: SVM
  where: Abstract, §3
  point: The abstract defers to KNN by the distance to the hyperplane, with no threshold. Section 3 defers by the vote.
  choice: The verdicts follow section 3. An exploratory experiment runs the abstract's rule, both as written and in the usual direction.
- paper: SVM
  where: §3
  point: N stands for both the size of a block and the number of blocks.
  choice: We double the P blocks until none is over the block size. Up to 50,000 rows nothing is then merged, and the method is a vote of disjoint SVMs.
- paper: SVM
  where: §3
  point: '"More than R" may or may not include R, and the random choice among the SVMs is not spelt out.'
  choice: The plurality class needs a fraction strictly above R. The random choice is one of the P votes, drawn from the seed and the row.
- paper: SVM
  where: §3
  point: The block size is chosen from the accuracy on subsets of several sizes, with no criterion.
  choice: We use the paper's 6,000, and repeat its procedure as an exploratory experiment.
- paper: SVM
  where: §2.3
  point: The baseline cascade iterates to a threshold, which is not given.
  choice: We run one pass, and also feedback to convergence. Our feedback sends violating rows straight to the root. That is cheaper than retraining every layer, as Graf et al. do, so it is a harder baseline to beat.
- paper: SVM
  where: §2.3
  point: The text cites Figure 2 for the cascade's structure.
  choice: We read Figure 3.
- paper: SVM
  where: §4.2
  point: The text lists six sample sizes, and the charts eight.
  choice: The full study runs all eight.
- paper: SVM
  where: Chart 1
  point: Nine of the sixteen cells cannot come from a single test set of a tenth of the sample, so they may be averages.
  choice: We train on 90% of the sample, and score all sizes of a seed on one larger held-out sample.
- paper: SVM
  where: Chart 1
  point: Plain KNN is ahead of the proposed method at five of the eight sizes, and the text of Figure 6 does not list it.
  choice: We show KNN in Figure 6 too.
- paper: SVM
  where: §4.1
  point: The handling of seven classes is not described.
  choice: One against one, as in LIBSVM. A node passes on the union of its support vectors.
- paper: SVM
  where: §4.1
  point: The size of the kernel cache is not given.
  choice: Every SVM, isolated or on a node, may use 2,000 MB.
- paper: Both
  where: Figures
  point: Our copies of the papers have the figures' captions but not their images.
  choice: We rebuilt the figures from the captions and the text, so the only published values drawn are those that a table or chart prints.
