#all = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#kept = affine_map<(d0, d1, d2) -> (d0, d1)>
func.func @main(%x: tensor<2x3x4xf32>) -> (tensor<3x2xf32>, tensor<2x3xf32>) {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x3xf32>) -> tensor<2x3xf32>
  %both:2 = linalg.generic {indexing_maps = [#all, #kept, #kept], iterator_types = ["parallel", "parallel", "reduction"]} ins(%x : tensor<2x3x4xf32>) outs(%zeros, %zeros : tensor<2x3xf32>, tensor<2x3xf32>) {
  ^bb0(%in: f32, %most: f32, %least: f32):
    %a = arith.maximumf %in, %most : f32
    %b = arith.minimumf %in, %least : f32
    linalg.yield %a, %b : f32, f32
  } -> (tensor<2x3xf32>, tensor<2x3xf32>)
  %turned = tensor.empty() : tensor<3x2xf32>
  %result = linalg.transpose ins(%both#0 : tensor<2x3xf32>) outs(%turned : tensor<3x2xf32>) permutation = [1, 0]
  return %result, %both#1 : tensor<3x2xf32>, tensor<2x3xf32>
}
