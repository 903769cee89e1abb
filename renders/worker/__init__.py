"""The worker process that runs bpy and stimupy, which need Python 3.13.

`environment` provides the interpreter, `process` starts it and calls jobs, `server` runs in it,
and `protocol` encodes the messages between them. None of them imports JAX.
"""
