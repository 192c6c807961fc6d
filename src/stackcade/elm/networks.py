"""The paper's four architectures, which differ in how a module's H follows from the previous one.

Training and prediction both call `compute_hidden_output`, so each is implemented once.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp

from stackcade.elm.activations import ACTIVATIONS
from stackcade.elm.initializers import WeightInitializer
from stackcade.elm.layers import HiddenLayer, RowTile, concatenate_layers
from stackcade.elm.linalg.matmul import multiply_matrices
from stackcade.stored import register_component
from stackcade.utils.buffer_pool import allocate_pooled_array

# Headroom below overflow, because a stack accumulates the outputs of its modules.
_OVERFLOW_SAFETY_FACTOR = 1e3


@dataclass(frozen=True)
class NetworkShape:
    """A network's nodes per module (L), modules (S), principal components (L′) and outputs (m)."""

    n_hidden: int
    n_modules: int
    n_components: int
    n_outputs: int


@register_component("elm network")
@dataclass
class ELMNetwork:
    """The weights of an R-ELM, and the base class of the stacked networks.

    Attributes
    ----------
    layer : the input weights of the nodes of all modules.
    activation : a key of `ACTIVATIONS`.
    links : `links[k - 1]` holds the weights from earlier modules into module k. Its shape is (L, m)
        in FDSN, (L, km) in DSN and (L, L′) in S-ELM.
    B : `B[k]`, of shape (L, m), holds the output weights of module k.
    """

    # The standard deviation of η under `init="data"`, selected on validation rows.
    preactivation_std: ClassVar[float] = 2.0

    layer: HiddenLayer
    activation: str
    links: list[np.ndarray] = field(default_factory=list)
    B: list[np.ndarray] = field(default_factory=list)

    @staticmethod
    def get_module_widths(shape: NetworkShape) -> list[int]:
        """Return, for each module, the number of nodes that are connected to X."""
        return [shape.n_hidden]

    @classmethod
    def from_initializer(
        cls, initializer: WeightInitializer, shape: NetworkShape, activation: str
    ) -> Self:
        """Create a network with random hidden weights and no output weights."""
        return cls(initializer.initialize_layer(shape.n_hidden)[0], activation)

    def cast_weights(self, dtype: type, for_sparse_rows: bool) -> None:
        """Cast all weights to `dtype`, with the memory layout that suits dense or sparse X."""
        W, bias, clipping = self.layer.W, self.layer.bias, self.layer.clipping
        layout = {} if sp.issparse(W) else {"order": "F" if for_sparse_rows else "C"}
        W = W.astype(dtype, copy=False, **layout)
        self.layer = HiddenLayer(W, bias.astype(dtype), clipping and clipping.convert_dtype(dtype))
        self.B = [B.astype(dtype, copy=False) for B in self.B]
        self.links = [link.astype(dtype, copy=False) for link in self.links]

    def add_module(self, B: np.ndarray) -> None:
        """Append the next module's output weights B, shape (L, m)."""
        if not np.abs(B).sum() < np.finfo(self.layer.bias.dtype).max / _OVERFLOW_SAFETY_FACTOR:
            raise ValueError("y has values so large that the outputs would overflow. Rescale y.")
        self.B.append(B.astype(self.layer.bias.dtype))

    def truncate_modules(self, count: int) -> None:
        """Keep only the first `count` modules."""
        del self.B[count:], self.links[count - 1 :]

    def compute_hidden_output(self, tile: RowTile, k: int) -> np.ndarray:
        """Return the hidden activations Hᵀ of module `k` on `tile`, shape (L, n).

        All earlier modules must have run on `tile`.
        """
        if not self.links:
            eta = self.layer.project_rows(tile.X)
            return self._apply_activation(eta, eta)
        if tile.module_index < k:
            tile.H, tile.module_index = self._compute_next_hidden_output(tile, k), k
        return tile.H

    def release_tile_buffers(self, tile: RowTile) -> None:
        """Free the arrays that `tile` does not need while other tiles are processed."""

    def compute_output(self, tile: RowTile, k: int) -> np.ndarray:
        """Return the output T̂ᵀ of module `k` on `tile`, shape (m, n).

        See equations 13 and 23 of the ELM paper.
        """
        return multiply_matrices(self.B[k].T, self.compute_hidden_output(tile, k))

    @property
    def parameter_count(self) -> int:
        """The number of weights needed to compute the last module's output.

        See section 3.3 of the ELM paper.
        """
        return self.layer.parameter_count + sum(array.size for array in [*self.links, *self.B])

    def _truncate_layer(self, node_count: int) -> None:
        kept_layer = self.layer[:node_count]
        self.layer = HiddenLayer(kept_layer.W.copy(), kept_layer.bias.copy(), kept_layer.clipping)

    def _compute_next_hidden_output(self, tile: RowTile, k: int) -> np.ndarray:
        raise NotImplementedError

    def _apply_activation(self, eta: np.ndarray, out: np.ndarray) -> np.ndarray:
        return ACTIVATIONS[self.activation](eta, out)


@register_component("fdsn network")
class FDSNNetwork(ELMNetwork):
    """A fast deep stacked network (section 3.2 of the ELM paper).

    X is projected once, and each module's output is projected and added to the pre-activation η.
    """

    # Feedback increases the variance of η, so X should contribute less.
    preactivation_std = 1.0

    @classmethod
    def from_initializer(
        cls, initializer: WeightInitializer, shape: NetworkShape, activation: str
    ) -> Self:
        network = super().from_initializer(initializer, shape, activation)
        links = initializer.rng.uniform(
            -1, 1, (shape.n_modules - 1, shape.n_outputs, shape.n_hidden)
        )
        network.links = [link.T for link in links]
        return network

    def compute_hidden_output(self, tile: RowTile, k: int) -> np.ndarray:
        if self.links and tile.module_index == k and not len(tile.H):
            tile.H = self._recompute_hidden_output(tile)
        return super().compute_hidden_output(tile, k)

    def release_tile_buffers(self, tile: RowTile) -> None:
        """Free `tile.H`: recomputing it from η is faster than reading it from main memory."""
        tile.H = np.empty((0, 0))

    def _compute_next_hidden_output(self, tile: RowTile, k: int) -> np.ndarray:
        if k == 0:
            tile.eta, tile.X = self.layer.project_rows(tile.X), None  # Equation 12
            return self._recompute_hidden_output(tile)
        # Equation 22
        multiply_matrices(self.links[k - 1], self.compute_output(tile, k - 1), add_to=tile.eta)
        return self._apply_activation(tile.eta, tile.H)

    def _recompute_hidden_output(self, tile: RowTile) -> np.ndarray:
        return self._apply_activation(
            tile.eta, allocate_pooled_array(tile.eta.shape, tile.eta.dtype)
        )


@register_component("dsn network")
class DSNNetwork(ELMNetwork):
    """A deep stacked network (section 2.2 of the ELM paper).

    Each module has separate weights for X and for every earlier module's output.
    """

    @staticmethod
    def get_module_widths(shape: NetworkShape) -> list[int]:
        return [shape.n_hidden] * shape.n_modules

    @classmethod
    def from_initializer(
        cls, initializer: WeightInitializer, shape: NetworkShape, activation: str
    ) -> Self:
        layers_and_links = [
            initializer.initialize_layer(shape.n_hidden, k * shape.n_outputs)
            for k in range(shape.n_modules)
        ]
        layers, links = zip(*layers_and_links, strict=True)
        return cls(concatenate_layers(list(layers)), activation, list(links[1:]))

    def truncate_modules(self, count: int) -> None:
        super().truncate_modules(count)
        self._truncate_layer(count * len(self.B[0]))

    def _compute_next_hidden_output(self, tile: RowTile, k: int) -> np.ndarray:
        L, width = self.links[-1].shape
        eta = tile.project_node_range(self.layer, k * L, (k + 1) * L)
        if k == 0:
            tile.outputs = np.empty((width, eta.shape[1]), eta.dtype)
        else:
            T_hat = self.compute_output(tile, k - 1)
            earlier_outputs = tile.outputs[: k * len(T_hat)]
            earlier_outputs[-len(T_hat) :] = T_hat  # Equation 8
            multiply_matrices(self.links[k - 1], earlier_outputs, add_to=eta)
        return self._apply_activation(eta, eta)


@register_component("stacked elm network")
class StackedELMNetwork(ELMNetwork):
    """A stacked ELM (section 2.3 of the ELM paper).

    Each module keeps L′ principal components of the previous module's hidden layer, and adds new
    nodes.
    """

    @staticmethod
    def get_module_widths(shape: NetworkShape) -> list[int]:
        return [shape.n_hidden] + [shape.n_hidden - shape.n_components] * (shape.n_modules - 1)

    @classmethod
    def from_initializer(
        cls, initializer: WeightInitializer, shape: NetworkShape, activation: str
    ) -> Self:
        layers, random_bases = [initializer.initialize_layer(shape.n_hidden)[0]], []
        for width in cls.get_module_widths(shape)[1:]:
            layers.append(initializer.initialize_layer(width)[0])
            random_bases.append(
                initializer.rng.standard_normal((shape.n_hidden, shape.n_components))
            )
        return cls(concatenate_layers(layers), activation, random_bases)

    def add_module(self, B: np.ndarray) -> None:
        """Append the output weights `B`, and set the next module's link to their PCA projection Ṽ.

        The link is initialized with random vectors. The covariance of Bᵀ has rank m − 1 at most.
        Its other eigenvectors are determined by rounding error, which would make the model
        irreproducible, so the random vectors complete the basis.
        """
        if (k := len(self.B)) < len(self.links):
            basis = self.links[k].astype(np.float64)
            rank = min(B.shape[1] - 1, basis.shape[1])
            V = np.linalg.svd(B - B.mean(axis=1, keepdims=True), full_matrices=False).U[:, :rank]
            basis[:, :rank] = V * np.copysign(1, (V * basis[:, :rank]).sum(axis=0))
            Q, R = np.linalg.qr(basis)
            self.links[k] = (Q * np.copysign(1, R.diagonal())).astype(self.links[k].dtype)
        super().add_module(B)

    def truncate_modules(self, count: int) -> None:
        super().truncate_modules(count)
        self._truncate_layer(count * len(self.B[0]) - sum(link.shape[1] for link in self.links))

    @property
    def parameter_count(self) -> int:
        return super().parameter_count - sum(B.size for B in self.B[:-1])

    def _compute_next_hidden_output(self, tile: RowTile, k: int) -> np.ndarray:
        L, n_components = self.links[0].shape
        if k == 0:
            eta = tile.project_node_range(self.layer, 0, L)
            return self._apply_activation(eta, np.empty_like(eta))
        start = L + (k - 1) * (L - n_components)
        tile.H[:n_components] = multiply_matrices(self.links[k - 1].T, tile.H)  # Equation 9
        self._apply_activation(
            tile.project_node_range(self.layer, start, start + L - n_components),
            tile.H[n_components:],
        )
        return tile.H  # Equation 10
