"""ONNX graphs of ELM predictions. They follow `elm.networks`, with one row per sample."""

from itertools import pairwise

import numpy as np

from stackcade.elm.calibration import CALIBRATION_KNOTS
from stackcade.elm.mixins import BaseELMClassifier
from stackcade.elm.networks import DSNNetwork, ELMNetwork, FDSNNetwork
from stackcade.elm.target_encoding import TargetScaling
from stackcade.onnx.graph_builder import OnnxTensor

_ACTIVATION_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "sine": "Sin"}


def build_network_outputs(network: ELMNetwork, X: OnnxTensor) -> OnnxTensor:
    """Return the last module's outputs T̂, of shape (n_rows, n_outputs)."""
    layer = network.layer
    L = len(network.B[0])  # The number of hidden nodes in each module.
    activation = _ACTIVATION_OPERATORS[network.activation]
    if clipping := layer.clipping:
        X = (X - clipping.centre).clip_values(-clipping.reach, clipping.reach)
    next_node = 0

    def project_next_nodes(node_count: int) -> OnnxTensor:
        """Return the pre-activations η of the next `node_count` nodes of `layer`."""
        nonlocal next_node
        nodes = layer[next_node : next_node + node_count]
        next_node += node_count
        return X.multiply_by_transpose(nodes.W) + nodes.bias

    eta = project_next_nodes(L)
    earlier_outputs: list[OnnxTensor] = []
    H = eta.apply_operator(activation)
    for link, B in zip(network.links, network.B[:-1], strict=False):
        if isinstance(network, FDSNNetwork):
            eta = eta + H @ B @ link.T
            H = eta.apply_operator(activation)
        elif isinstance(network, DSNNetwork):
            earlier_outputs.append(H @ B)
            eta = project_next_nodes(L) + X.graph.concatenate_columns(earlier_outputs) @ link.T
            H = eta.apply_operator(activation)
        else:
            H = X.graph.concatenate_columns(
                [H @ link, project_next_nodes(L - link.shape[1]).apply_operator(activation)]
            )
    return H @ network.B[-1]


def build_regressor_outputs(scaling: TargetScaling, T_hat: OnnxTensor) -> OnnxTensor:
    """Map the network outputs `T_hat` to the targets' scale, and clip them as `predict` does."""
    values = (T_hat + scaling.mean / scaling.unit) * scaling.unit
    if scaling.extent is None:
        return values
    low, high = scaling.extent
    return values.clip_values(2 * low - high, 2 * high - low)


def build_classifier_outputs(
    elm: BaseELMClassifier, X: OnnxTensor, use_probabilities: bool
) -> tuple[OnnxTensor, OnnxTensor]:
    """Return indices into `classes_`, and probabilities or scores of shape (n_rows, n_classes)."""
    T_hat = build_network_outputs(elm.network_, X)
    n_classes = len(elm.classes_)
    if not use_probabilities:
        indices = T_hat.compute_argmax()
        return indices, T_hat - T_hat.gather_indices([1, 0]) if n_classes == 2 else T_hat
    # Shift each row to sum to 1, and apply the piecewise linear map of `elm.calibration`.
    shifted = T_hat - (T_hat.sum_last_axis() - 1.0) / float(n_classes)
    first_segment, *other_segments = (
        shifted.clip_values(*edges) * np.float64(slope)
        for slope, edges in zip(elm.slopes_, pairwise(CALIBRATION_KNOTS), strict=True)
    )
    logits = sum(other_segments, first_segment)
    negative_parts = shifted.apply_operator("Min", 0.0)
    if n_classes > 2:
        logits = logits / ((negative_parts * negative_parts).sum_last_axis() * 2.0 + 1.0)
    return T_hat.compute_argmax(), logits.apply_operator("Softmax", axis=1)
