"""Construction of an ONNX graph with array-style arithmetic. Computation is in float64."""

from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import TensorProto, numpy_helper

from stackcade.inputs.partitions import Matrix

# From this opset, ReduceSum takes its axes as an input, and every operator used accepts float64.
MIN_OPSET = 13
MAX_MODEL_BYTES = 2**31 - 2**24  # Protocol Buffers' limit, minus a margin for the nodes.


class OnnxGraphBuilder:
    """Adds nodes and constants to skl2onnx's `container`, with unique names from its `scope`."""

    def __init__(self, scope: Any, container: Any) -> None:
        if container.target_opset < MIN_OPSET:
            raise ValueError(
                f"stackcade's estimators need target_opset={MIN_OPSET} or later; "
                f"got {container.target_opset}."
            )
        self.scope = scope
        self._container = container
        self._byte_count = 0

    def add_node(
        self, operator: str, *inputs: Any, name: str = "", **attributes: Any
    ) -> OnnxTensor:
        """Add a node of type `operator`, and return its output, which is named `name` if given.

        An input that is not an `OnnxTensor` becomes a constant.
        """
        input_names = [
            (operand if isinstance(operand, OnnxTensor) else self.add_constant(operand)).name
            for operand in inputs
        ]
        name = name or self.scope.get_unique_variable_name(operator)
        node_name = self.scope.get_unique_operator_name(operator)
        self._container.add_node(operator, input_names, [name], name=node_name, **attributes)
        return OnnxTensor(self, name)

    def add_constant(self, values: Any) -> OnnxTensor:
        """Add an initializer of integers, strings or floats.

        Floats that are exact in float32 are stored as float32, at half the size, and cast back.
        """
        values = np.asarray(values)
        name = self.scope.get_unique_variable_name("constant")
        if values.dtype.kind in "OU":
            encoded_strings = [str(text).encode() for text in values]
            self._container.add_initializer(name, TensorProto.STRING, values.shape, encoded_strings)
            return OnnxTensor(self, name)
        with np.errstate(over="ignore"):
            stored = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        stored = stored if np.array_equal(stored, values) else values
        self.check_size_limit(stored.nbytes)
        self._byte_count += stored.nbytes
        self._container.add_initializer(name, None, None, numpy_helper.from_array(stored))
        constant = OnnxTensor(self, name)
        return constant.cast_to_float64() if stored.dtype == np.float32 else constant

    def densify_matrix(self, matrix: Matrix) -> np.ndarray:
        """Return `matrix` as a dense float64 array. ONNX's standard operators need dense input."""
        self.check_size_limit(4 * matrix.shape[0] * matrix.shape[1])
        return (matrix.toarray() if sp.issparse(matrix) else matrix).astype(np.float64, copy=False)

    def check_size_limit(self, added_bytes: int) -> None:
        """Raise `ValueError` if `added_bytes` more of constants would pass `MAX_MODEL_BYTES`."""
        if self._byte_count + added_bytes > MAX_MODEL_BYTES:
            raise ValueError("As dense arrays, this model is larger than ONNX's limit of 2 GiB.")

    def concatenate_columns(self, tensors: list[OnnxTensor]) -> OnnxTensor:
        return self.add_node("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]


@dataclass(frozen=True)
class OnnxTensor:
    """A symbolic tensor, whose first axis indexes the rows. Operations on it add nodes to `graph`.

    In arithmetic, a constant must be the right operand, and must have a floating-point type.
    """

    graph: OnnxGraphBuilder
    name: str

    def apply_operator(self, operator: str, *operands: Any, **attributes: Any) -> OnnxTensor:
        return self.graph.add_node(operator, self, *operands, **attributes)

    # ONNX Runtime fuses a scalar factor into an adjacent MatMul, and rounds it to float32. Callers
    # must multiply the constant matrix by such a factor instead.
    __add__ = partialmethod(apply_operator, "Add")
    __sub__ = partialmethod(apply_operator, "Sub")
    __mul__ = partialmethod(apply_operator, "Mul")
    __truediv__ = partialmethod(apply_operator, "Div")
    __matmul__ = partialmethod(apply_operator, "MatMul")
    __gt__ = partialmethod(apply_operator, "Greater")

    def __neg__(self) -> OnnxTensor:
        return self.apply_operator("Neg")

    def cast_to_float64(self) -> OnnxTensor:
        return self.apply_operator("Cast", to=TensorProto.DOUBLE)

    def gather_indices(self, indices: Any, axis: int = 1) -> OnnxTensor:
        return self.apply_operator("Gather", indices, axis=axis)

    def sum_last_axis(self, keepdims: bool = True) -> OnnxTensor:
        return self.apply_operator("ReduceSum", [-1], keepdims=int(keepdims))

    def clip_values(self, low: Any, high: Any) -> OnnxTensor:
        return self.apply_operator("Max", low).apply_operator("Min", high)

    def compute_argmax(self) -> OnnxTensor:
        """Return the column index of each row's first maximum, of shape (n_rows,)."""
        return self.apply_operator("ArgMax", axis=1, keepdims=0)

    def multiply_by_transpose(self, matrix: Matrix) -> OnnxTensor:
        """Return `self @ matrix.T`. For a sparse `matrix`, store only the nonempty columns."""
        if sp.issparse(matrix):
            matrix = sp.csr_array(matrix)
            columns = np.union1d(matrix.indices, [0])
            return self.gather_indices(columns) @ self.graph.densify_matrix(matrix[:, columns]).T
        return self @ matrix.T
