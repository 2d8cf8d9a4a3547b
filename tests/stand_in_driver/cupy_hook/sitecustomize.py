"""Points the real CuPy wheel at the stand-in driver, at the moment that a process imports it.

Python runs this file at start-up, since its folder is on PYTHONPATH. c/cupy.c has the other half.
"""

import sys
from importlib.machinery import PathFinder

RUNTIME = "cupy_backends.cuda.api.runtime"


def _prototype(signature):
    """The ctypes form of a Cython signature, such as `intptr_t (size_t, int __pyx_skip_dispatch)`."""
    import ctypes

    kinds = {
        "int": ctypes.c_int,
        "unsigned int": ctypes.c_uint,
        "size_t": ctypes.c_size_t,
        "intptr_t": ctypes.c_ssize_t,
        "PyObject *": ctypes.py_object,
    }
    result, _, arguments = signature.partition("(")
    required = arguments.partition("int __pyx_skip_dispatch")[0].split(",")[:-1]
    return ctypes.PYFUNCTYPE(*(kinds[kind.strip()] for kind in (result, *required)))


def _redirect(runtime):
    """Replace each function that the stand-in has, for callers in Cython and in Python alike."""
    import ctypes

    def python_api(name, result, *arguments):
        return ctypes.PYFUNCTYPE(result, ctypes.py_object, *arguments)((name, ctypes.pythonapi))

    signature_of = python_api("PyCapsule_GetName", ctypes.c_char_p)
    get_pointer = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)
    set_pointer = python_api("PyCapsule_SetPointer", ctypes.c_int, ctypes.c_void_p)

    library = ctypes.PyDLL("libstand_in_cupy.so")
    check = runtime.__pyx_capi__["check_status"]
    ctypes.c_void_p.in_dll(library, "check_status").value = get_pointer(check, signature_of(check))
    for name, capsule in runtime.__pyx_capi__.items():
        if function := getattr(library, f"cupy_{name}", None):
            set_pointer(capsule, ctypes.cast(function, ctypes.c_void_p))
            if hasattr(runtime, name):
                prototype = _prototype(signature_of(capsule).decode())
                setattr(runtime, name, prototype((f"cupy_{name}", library)))


class RuntimeFinder:
    """Redirects CuPy's runtime module as soon as it is loaded, before any other module binds to it."""

    def find_spec(self, name, path, target=None):
        if name != RUNTIME:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_redirect(module):
            load(module)
            _redirect(module)

        spec.loader.exec_module = load_and_redirect
        return spec


sys.meta_path.insert(0, RuntimeFinder())
