eval "$(_GPUPROBE_COMPLETE=bash_source gpuprobe)"
