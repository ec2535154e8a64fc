func.func @main(%x: tensor<2xf64>) -> (tensor<2xcomplex<f64>>, tensor<2xf64>) {
  %c = arith.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f64>>
  return %c, %x : tensor<2xcomplex<f64>>, tensor<2xf64>
}
