/* Hands every call to a Python function in the calling process. __init__.py appends one FORWARD per name. */
#include <stddef.h>
#include <stdio.h>

int PyGILState_Ensure(void);
void PyGILState_Release(int);
int PyRun_SimpleStringFlags(const char *, void *);

static size_t (*handler)(const char *, size_t, size_t, size_t, size_t);

static void connect_once(void) {
    if (handler) return;
    char code[8192];
    snprintf(code, sizeof code, "__import__('sys').path.append(r'''%s''');"
             "__import__('fake_driver.calls').calls.connect(%zu)", TESTS, (size_t)&handler);
    int state = PyGILState_Ensure();
    PyRun_SimpleStringFlags(code, NULL);
    PyGILState_Release(state);
}

#define FORWARD(name) \
    size_t name(size_t a, size_t b, size_t c, size_t d) { connect_once(); return handler(#name, a, b, c, d); }
