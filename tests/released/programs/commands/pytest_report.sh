pytest examples --gpu-report
