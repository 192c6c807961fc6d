"""The article's introduction and related work, which depend on no result."""

INTRODUCTION_PARAGRAPHS = [
    "The training time of a kernel support vector machine (SVM) grows at least quadratically with "
    "the number of rows, and the memory of an extreme learning machine (ELM) grows quadratically "
    "with the number of neurons. Two papers reduce these costs by training many small models in "
    "place of one large model. The *ELM paper* [@elm-paper] proposes the fast deep stacked network "
    "(FDSN), and reports that it is about as accurate as other stacked ELMs, faster to train and "
    "smaller. The *SVM paper* [@svm-paper] proposes a vote of SVMs with a k-nearest-neighbours "
    "(KNN) fallback, which we call Cascade-KNN. It reports less than half the training time of "
    "one SVM on all rows, and a similar accuracy on its largest samples.",
    "We reimplemented both methods and their baselines in Python, and repeated the papers' "
    "experiments. Our confirmatory analyses test the published values and claims at the papers' "
    "own settings (@results). They were not preregistered, and @judging says what we revised. Our "
    "exploratory analyses, which we designed after seeing results, examine the discrepancies and "
    "compare the methods with baselines that the papers omit "
    "(@exploratory). Tables whose numbers start with A are in the online appendix, `index.html`, "
    "which accompanies this article.",
]

RELATED_WORK_PARAGRAPHS = [
    "An ELM [@huang] is a network with one hidden layer of random weights, of which only the "
    "output weights are fitted. The regularized ELM (R-ELM) [@deng-relm] fits them by ridge "
    "regression. Stacking [@wolpert] trains a model on the outputs of earlier models. The deep "
    "stacked network (DSN) [@deng-dsn] applies it to a sequence of small networks, and the "
    "stacked ELM (S-ELM) and its autoencoder variant (AE-S-ELM) [@zhou] pass on a compressed "
    "hidden layer instead. A later paper on FDSN studies its weight initialization for regression "
    "[@follow-up].",
    "Kernel SVMs are usually trained by sequential minimal optimization (SMO) [@platt], as in "
    "LIBSVM [@libsvm] with second-order working set selection [@fan]. ThunderSVM [@thundersvm] "
    "parallelizes the exact solution with larger working sets. The cascade SVM [@graf] instead "
    "splits the rows at random and merges support vectors, and reaches the exact solution if it is "
    "iterated. Other methods split the input space: Hsieh et al. [@hsieh] initialize an exact "
    "solver from the solutions on clusters, and Thomann et al. [@thomann] train an independent SVM "
    "on each spatial cell, which they found to be more accurate than random blocks in most cases. "
    "KNN [@cover] has also been combined with SVMs in the opposite order, with KNN selecting the "
    "rows for a local SVM [@zhang].",
]
