"""One Cycles material per pattern, with parameters read from each object. Runs in the worker."""

import functools
from collections.abc import Sequence
from typing import Any

import bpy

from renders.textures import MathBackend, Pattern, evaluate_patterns


class _Scalar:
    """A node's output socket, whose arithmetic adds Math nodes to its tree."""

    def __init__(self, socket: Any) -> None:
        self.socket = socket

    def apply_operation(self, operation: str, *operands: Any) -> "_Scalar":
        outputs = _add_node(self.socket.id_data, "Math", self, *operands, operation=operation)
        return _Scalar(outputs[0])

    def __add__(self, other: Any) -> "_Scalar":
        return self.apply_operation("ADD", other)

    def __sub__(self, other: Any) -> "_Scalar":
        return self.apply_operation("SUBTRACT", other)

    def __mul__(self, other: Any) -> "_Scalar":
        return self.apply_operation("MULTIPLY", other)


def create_material(pattern: Pattern, *, luminance_weights: Sequence[float]) -> Any:
    """Returns a diffuse material that reads the fields of `Material` from custom properties."""
    material = bpy.data.materials.new(pattern.name)
    tree = material.node_tree
    tree.nodes.clear()
    low = _Scalar(_add_attribute(tree, "low")["Fac"])
    reflectance = low
    if pattern != Pattern.SOLID:
        pattern_value = _add_pattern(tree, pattern, luminance_weights)
        high = _Scalar(_add_attribute(tree, "high")["Fac"])
        reflectance = low + (high - low) * pattern_value
    shader = _add_node(tree, "BsdfDiffuse", reflectance)[0]
    _add_node(tree, "OutputMaterial", shader)
    return material


def _add_pattern(tree: Any, pattern: Pattern, luminance_weights: Sequence[float]) -> _Scalar:
    coordinates = _add_node(
        tree,
        "VectorMath",
        _add_node(tree, "TexCoord")["Object"],
        _add_attribute(tree, "frequency")["Vector"],
        _add_attribute(tree, "offset")["Vector"],
        operation="MULTIPLY_ADD",
    )
    x, y, z = map(_Scalar, _add_node(tree, "SeparateXYZ", coordinates[0]))
    backend = MathBackend(
        sin=lambda value: value.apply_operation("SINE"),
        floor=lambda value: value.apply_operation("FLOOR"),
        less_than=lambda left, right: left.apply_operation("LESS_THAN", right),
        voronoi=functools.partial(_add_voronoi, tree, luminance_weights),
    )
    jitter = _add_attribute(tree, "jitter")["Fac"]
    return evaluate_patterns(backend, x, y, z, jitter)[pattern]


def _add_voronoi(
    tree: Any, luminance_weights: Sequence[float], x: _Scalar, y: _Scalar, z: _Scalar, jitter: Any
) -> tuple[_Scalar, _Scalar]:
    """Returns the distance to the nearest cell's centre, and the luminance of its random colour."""
    point = _add_node(tree, "CombineXYZ", x, y, z)[0]
    outputs = _add_node(tree, "TexVoronoi", point)
    inputs = outputs[0].node.inputs
    inputs["Scale"].default_value = 1.0
    tree.links.new(jitter, inputs["Randomness"])
    red, green, blue = map(_Scalar, _add_node(tree, "SeparateXYZ", outputs["Color"]))
    red_weight, green_weight, blue_weight = luminance_weights
    luminance = red * red_weight + green * green_weight + blue * blue_weight
    return _Scalar(outputs["Distance"]), luminance


def _add_attribute(tree: Any, name: str) -> Any:
    return _add_node(tree, "Attribute", attribute_type="OBJECT", attribute_name=name)


def _add_node(tree: Any, node_type: str, *inputs: Any, **properties: Any) -> Any:
    """Adds a shader node, connects its first inputs, and returns its output sockets."""
    node = tree.nodes.new(f"ShaderNode{node_type}")
    for name, value in properties.items():
        setattr(node, name, value)
    for socket, source in zip(node.inputs, inputs, strict=False):
        if isinstance(source, float):
            socket.default_value = source
        else:
            tree.links.new(source.socket if isinstance(source, _Scalar) else source, socket)
    return node.outputs
