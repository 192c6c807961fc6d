"""The article's bibliography, in the order of first citation."""

from stackcade.report.document.elements import PageElement, Reference

REFERENCES = {
    "elm-paper": "B. L. S. da Silva, F. K. Inaba and P. M. Ciarelli. A fast deep stacked network "
    "using extreme learning machine. *Congresso Brasileiro de Automática*; online since 2020 at "
    "sba.org.br/open_journal_systems/index.php/cba/article/view/692.",
    "svm-paper": "Lizelong and Yangcheng (as printed). The optimization of distributed computed "
    "SVM by KNN. We found no venue or year; the paper cites web pages accessed in October 2017.",
    "huang": "G.-B. Huang, Q.-Y. Zhu and C.-K. Siew. Extreme learning machine: theory and "
    "applications. *Neurocomputing* 70, 489–501, 2006.",
    "deng-relm": "W. Deng, Q. Zheng and L. Chen. Regularized extreme learning machine. *IEEE "
    "Symposium on Computational Intelligence and Data Mining*, 389–395, 2009.",
    "wolpert": "D. H. Wolpert. Stacked generalization. *Neural Networks* 5(2), 241–259, 1992.",
    "deng-dsn": "L. Deng and D. Yu. Deep convex net: a scalable architecture for speech pattern "
    "classification. *Proceedings of the International Speech Communication Association*, "
    "2285–2288, 2011.",
    "zhou": "H. Zhou, G.-B. Huang, Z. Lin, H. Wang and Y. C. Soh. Stacked extreme learning "
    "machines. *IEEE Transactions on Cybernetics* 45(9), online 2014. "
    "doi:10.1109/TCYB.2014.2363492.",
    "follow-up": "B. L. S. da Silva, F. K. Inaba, E. O. T. Salles and P. M. Ciarelli. Fast deep "
    "stacked networks based on extreme learning machine applied to regression problems. *Neural "
    "Networks* 131, 14–28, 2020. doi:10.1016/j.neunet.2020.07.018.",
    "platt": "J. C. Platt. Fast training of support vector machines using sequential minimal "
    "optimization. In *Advances in Kernel Methods*, MIT Press, 185–208, 1999.",
    "libsvm": "C.-C. Chang and C.-J. Lin. LIBSVM: a library for support vector machines. *ACM "
    "Transactions on Intelligent Systems and Technology* 2(3), article 27, 2011. "
    "doi:10.1145/1961189.1961199.",
    "fan": "R.-E. Fan, P.-H. Chen and C.-J. Lin. Working set selection using second order "
    "information for training support vector machines. *Journal of Machine Learning Research* 6, "
    "1889–1918, 2005.",
    "thundersvm": "Z. Wen, J. Shi, Q. Li, B. He and J. Chen. ThunderSVM: a fast SVM library on "
    "GPUs and CPUs. *Journal of Machine Learning Research* 19(21), 1–5, 2018.",
    "graf": "H. P. Graf, E. Cosatto, L. Bottou, I. Dourdanovic and V. Vapnik. Parallel support "
    "vector machines: the cascade SVM. *Advances in Neural Information Processing Systems* 17, "
    "521–528, 2005.",
    "hsieh": "C.-J. Hsieh, S. Si and I. S. Dhillon. A divide-and-conquer solver for kernel support "
    "vector machines. *JMLR Workshop and Conference Proceedings* 32(1), 566–574, 2014. "
    "arXiv:1311.0914.",
    "thomann": "P. Thomann, I. Blaschzyk, M. Meister and I. Steinwart. Spatial decompositions for "
    "large scale SVMs. arXiv:1612.00374, 2016.",
    "cover": "T. M. Cover and P. E. Hart. Nearest neighbor pattern classification. *IEEE "
    "Transactions on Information Theory* 13(1), 21–27, 1967.",
    "zhang": "H. Zhang, A. C. Berg, M. Maire and J. Malik. SVM-KNN: discriminative nearest "
    "neighbor classification for visual category recognition. *IEEE Conference on Computer Vision "
    "and Pattern Recognition*, volume 2, 2126–2136, 2006.",
    "covertype": "J. Blackard. Covertype. UCI Machine Learning Repository, 1998. "
    "doi:10.24432/C50K5N, CC BY 4.0.",
    "sklearn": "F. Pedregosa et al. Scikit-learn: machine learning in Python. *Journal of Machine "
    "Learning Research* 12, 2825–2830, 2011.",
    "numba": "S. K. Lam, A. Pitrou and S. Seibert. Numba: a LLVM-based Python JIT compiler. "
    "*Second Workshop on the LLVM Compiler Infrastructure in HPC*, 1–6, 2015. "
    "doi:10.1145/2833157.2833162.",
    "dask": "M. Rocklin. Dask: parallel computation with blocked algorithms and task scheduling. "
    "*Proceedings of the 14th Python in Science Conference*, 2015. "
    "doi:10.25080/Majora-7b98e3ed-013.",
}


def build_references() -> list[PageElement]:
    return [Reference(name, text) for name, text in REFERENCES.items()]
