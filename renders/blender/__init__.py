"""The Blender engine: Cycles through bpy.

`client` runs in the user's process. `renderer`, `meshes` and `shaders` import bpy, never JAX,
and run in the worker.
"""
