pytest --gpu-baseline=gpu-baseline.json --gpu-baseline-update    # then commit the file
pytest --gpu-baseline=gpu-baseline.json
