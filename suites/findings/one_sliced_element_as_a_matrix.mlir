#first = affine_map<(d0, d1) -> (0)>
#all = affine_map<(d0, d1) -> (d0, d1)>
func.func @main(%x: tensor<2xf32>, %w: tensor<1x1xf32>, %sum: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %last = tensor.extract_slice %x[1] [1] [1] : tensor<2xf32> to tensor<1xf32>
  %empty = tensor.empty() : tensor<1x1xf32>
  %matrix = linalg.generic {indexing_maps = [#first, #all], iterator_types = ["parallel", "parallel"]} ins(%last : tensor<1xf32>) outs(%empty : tensor<1x1xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<1x1xf32>
  %y = linalg.matmul ins(%matrix, %w : tensor<1x1xf32>, tensor<1x1xf32>) outs(%sum : tensor<1x1xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}
