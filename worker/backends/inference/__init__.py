"""What all inference runtimes share: model files, preprocessing, and the kernels of `infer`."""
