func.func @main(%x: tensor<4xf32>, %h: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %a = arith.mulf %x, %x : tensor<4xf32>
  %b = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %h) -> tensor<4xf32> {
    %next = arith.addf %s, %a : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  %c = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %h) -> tensor<4xf32> {
    %next = arith.addf %s, %b : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  %y = arith.addf %a, %c : tensor<4xf32>
  return %y : tensor<4xf32>
}
