/* Wine 8 lacks this library, from which Rust's standard library takes its random bytes. */
#include <windows.h>
#include <ntsecapi.h>

BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T size) {
    return RtlGenRandom(bytes, (ULONG)size);
}
