/* The functions of CuPy's `runtime` module, on the stand-in CUDA runtime. CuPy links its own runtime
 * statically, so cupy_hook/sitecustomize.py puts these in the table that CuPy's other modules call through.
 *
 * Each `cupy_NAME` has the C signature that Cython gave `runtime.NAME`, less a last argument that is never
 * needed. It is called with the GIL held, and fails as Cython expects: with an exception set, and with -1
 * for an int or 0 for anything else. */
#include <cuda_runtime_api.h>
#include <stdint.h>

/* The little that is needed of Python.h, which a machine may not have. */
typedef struct PyObject PyObject;
PyObject *Py_BuildValue(const char *format, ...);
unsigned long long PyLong_AsUnsignedLongLong(PyObject *number);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *thread);

/* CuPy's own `check_status`, which raises CUDARuntimeError. The hook sets it. */
PyObject *(*check_status)(int status, int skip_dispatch);

static int raised(cudaError_t status) {
    if (status) {
        cudaGetLastError();
        check_status(status, 0);
    }
    return status;
}

/* Makes a runtime call without the GIL, as CuPy does, and returns `failure` if it raised. */
#define CALL(call, failure)                 \
    do {                                    \
        void *thread = PyEval_SaveThread(); \
        cudaError_t status = (call);        \
        PyEval_RestoreThread(thread);       \
        if (raised(status)) {               \
            return failure;                 \
        }                                   \
    } while (0)

/* The body of a function that gives None. */
#define RETURN_NONE_AFTER(call) \
    CALL(call, NULL);           \
    return Py_BuildValue("")

/* The bodies of functions that give what `call` writes to `out`. */
#define RETURN_INT(call) \
    int out;             \
    CALL(call, -1);      \
    return out
#define RETURN_HANDLE(type, call) \
    type out;                     \
    CALL(call, 0);                \
    return (intptr_t)out

/* ---- Devices ---- */

int cupy_getDevice(void) {
    int out;
    return raised(cudaGetDevice(&out)) ? -1 : out;
}

int cupy_getDeviceCount(void) {
    RETURN_INT(cudaGetDeviceCount(&out));
}

int cupy_driverGetVersion(void) {
    RETURN_INT(cudaDriverGetVersion(&out));
}

int cupy_runtimeGetVersion(void) {
    RETURN_INT(cudaRuntimeGetVersion(&out));
}

int cupy_deviceGetAttribute(int attribute, int device) {
    RETURN_INT(cudaDeviceGetAttribute(&out, attribute, device));
}

PyObject *cupy_setDevice(int device) {
    RETURN_NONE_AFTER(cudaSetDevice(device));
}

PyObject *cupy_deviceSynchronize(void) {
    RETURN_NONE_AFTER(cudaDeviceSynchronize());
}

PyObject *cupy__ensure_context(void) {
    RETURN_NONE_AFTER(cudaFree(NULL));
}

PyObject *cupy_deviceGetPCIBusId(int device) {
    char text[32];
    CALL(cudaDeviceGetPCIBusId(text, sizeof text, device), NULL);
    return Py_BuildValue("s", text);
}

/* ---- Memory ---- */

intptr_t cupy_malloc(size_t size) {
    RETURN_HANDLE(void *, cudaMalloc(&out, size));
}

PyObject *cupy_free(void *address) {
    RETURN_NONE_AFTER(cudaFree(address));
}

intptr_t cupy_hostAlloc(size_t size, unsigned flags) {
    RETURN_HANDLE(void *, cudaHostAlloc(&out, size, flags));
}

PyObject *cupy_freeHost(void *address) {
    RETURN_NONE_AFTER(cudaFreeHost(address));
}

PyObject *cupy_memset(void *to, int value, size_t size) {
    RETURN_NONE_AFTER(cudaMemset(to, value, size));
}

PyObject *cupy_memsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
    RETURN_NONE_AFTER(cudaMemsetAsync(to, value, size, stream));
}

PyObject *cupy_memcpy(void *to, void *from, size_t size, int kind) {
    RETURN_NONE_AFTER(cudaMemcpy(to, from, size, kind));
}

PyObject *cupy_memcpyAsync(void *to, void *from, size_t size, int kind, cudaStream_t stream) {
    RETURN_NONE_AFTER(cudaMemcpyAsync(to, from, size, kind, stream));
}

int cupy_pointerGetMemoryType(void *address) {
    struct cudaPointerAttributes attributes;
    CALL(cudaPointerGetAttributes(&attributes, address), -1);
    return attributes.type;
}

PyObject *cupy_memGetInfo(void) {
    size_t free_bytes, total;
    CALL(cudaMemGetInfo(&free_bytes, &total), NULL);
    return Py_BuildValue("KK", (unsigned long long)free_bytes, (unsigned long long)total);
}

/* ---- The driver's own pool, of which each GPU has one ---- */

intptr_t cupy_deviceGetDefaultMemPool(int device) {
    RETURN_HANDLE(cudaMemPool_t, cudaDeviceGetDefaultMemPool(&out, device));
}

intptr_t cupy_deviceGetMemPool(int device) {
    return cupy_deviceGetDefaultMemPool(device);
}

PyObject *cupy_deviceSetMemPool(int device, cudaMemPool_t pool) {
    return Py_BuildValue("");
}

intptr_t cupy_mallocAsync(size_t size, cudaStream_t stream) {
    RETURN_HANDLE(void *, cudaMallocAsync(&out, size, stream));
}

intptr_t cupy_mallocFromPoolAsync(size_t size, cudaMemPool_t pool, cudaStream_t stream) {
    return cupy_mallocAsync(size, stream);
}

PyObject *cupy_freeAsync(void *address, cudaStream_t stream) {
    RETURN_NONE_AFTER(cudaFreeAsync(address, stream));
}

PyObject *cupy_memPoolTrimTo(cudaMemPool_t pool, size_t keep) {
    RETURN_NONE_AFTER(cudaMemPoolTrimTo(pool, keep));
}

PyObject *cupy_memPoolGetAttribute(cudaMemPool_t pool, int attribute) {
    unsigned long long value = 0;
    CALL(cudaMemPoolGetAttribute(pool, attribute, &value), NULL);
    return Py_BuildValue("K", value);
}

PyObject *cupy_memPoolSetAttribute(cudaMemPool_t pool, int attribute, PyObject *number) {
    unsigned long long value = PyLong_AsUnsignedLongLong(number);
    RETURN_NONE_AFTER(cudaMemPoolSetAttribute(pool, attribute, &value));
}

/* ---- Streams and events ---- */

intptr_t cupy_streamCreate(void) {
    RETURN_HANDLE(cudaStream_t, cudaStreamCreate(&out));
}

intptr_t cupy_streamCreateWithFlags(unsigned flags) {
    return cupy_streamCreate();
}

intptr_t cupy_streamCreateWithPriority(unsigned flags, int priority) {
    return cupy_streamCreate();
}

PyObject *cupy_streamDestroy(cudaStream_t stream) {
    RETURN_NONE_AFTER(cudaStreamDestroy(stream));
}

PyObject *cupy_streamSynchronize(cudaStream_t stream) {
    RETURN_NONE_AFTER(cudaStreamSynchronize(stream));
}

PyObject *cupy_streamQuery(cudaStream_t stream) {
    return Py_BuildValue("i", cudaStreamQuery(stream));
}

PyObject *cupy_streamWaitEvent(cudaStream_t stream, cudaEvent_t event) {
    RETURN_NONE_AFTER(cudaStreamWaitEvent(stream, event, 0));
}

int cupy_streamIsCapturing(cudaStream_t stream) {
    RETURN_INT(cudaStreamIsCapturing(stream, (enum cudaStreamCaptureStatus *)&out));
}

intptr_t cupy_eventCreate(void) {
    RETURN_HANDLE(cudaEvent_t, cudaEventCreate(&out));
}

intptr_t cupy_eventCreateWithFlags(unsigned flags) {
    return cupy_eventCreate();
}

PyObject *cupy_eventDestroy(cudaEvent_t event) {
    RETURN_NONE_AFTER(cudaEventDestroy(event));
}

PyObject *cupy_eventRecord(cudaEvent_t event, cudaStream_t stream) {
    RETURN_NONE_AFTER(cudaEventRecord(event, stream));
}

PyObject *cupy_eventSynchronize(cudaEvent_t event) {
    RETURN_NONE_AFTER(cudaEventSynchronize(event));
}

PyObject *cupy_eventQuery(cudaEvent_t event) {
    return Py_BuildValue("i", cudaEventQuery(event));
}
