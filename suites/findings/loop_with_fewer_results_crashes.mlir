func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %true = arith.constant true
  %zero = arith.constant 0 : index
  %limit = arith.constant 100.0 : f32
  %y:2 = scf.while (%go = %true, %t = %x) : (i1, tensor<4xf32>) -> (tensor<4xf32>, index) {
    scf.condition(%go) %t, %zero : tensor<4xf32>, index
  } do {
  ^bb0(%t: tensor<4xf32>, %at: index):
    %step = arith.constant dense<30.0> : tensor<4xf32>
    %more = arith.addf %t, %step : tensor<4xf32>
    %first = tensor.extract %more[%at] : tensor<4xf32>
    %again = arith.cmpf olt, %first, %limit : f32
    scf.yield %again, %more : i1, tensor<4xf32>
  }
  return %y#0 : tensor<4xf32>
}
