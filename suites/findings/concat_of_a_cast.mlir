func.func @main(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<?xf32> {
  %open = tensor.cast %a : tensor<2xf32> to tensor<?xf32>
  %joined = tensor.concat dim(0) %open, %b : (tensor<?xf32>, tensor<3xf32>) -> tensor<?xf32>
  return %joined : tensor<?xf32>
}
