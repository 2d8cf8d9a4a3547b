"""The pytest plugin of gpuprobe. PYTEST_DONT_REWRITE"""
