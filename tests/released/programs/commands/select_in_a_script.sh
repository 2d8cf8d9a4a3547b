cards=$(gpuprobe select 2) && CUDA_VISIBLE_DEVICES=$cards python train.py
