#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d4 * 2 + d2, d5 * 2 + d3)>
#map2 = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3, d4, d5)>
module {
  func.func @main(%arg0: tensor<2x3x3x3xf32>) -> (tensor<2x3x3x3xf32>, tensor<2x3x1x1x2x2xf32>) {
    %0 = tensor.empty() : tensor<2x3x3x3xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x3x3x3xf32>) outs(%0 : tensor<2x3x3x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %cst = arith.constant 0.000000e+00 : f32
      %4 = arith.maximumf %in, %cst : f32
      linalg.yield %4 : f32
    } -> tensor<2x3x3x3xf32>
    %2 = tensor.empty() : tensor<2x3x1x1x2x2xf32>
    %3 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%1 : tensor<2x3x3x3xf32>) outs(%2 : tensor<2x3x1x1x2x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<2x3x1x1x2x2xf32>
    return %1, %3 : tensor<2x3x3x3xf32>, tensor<2x3x1x1x2x2xf32>
  }
}
