"""Small MLIR modules for the tests of the MLIR format."""

F4 = "tensor<4xf32>"


def function(arguments, result, body, name="main"):
    """Its body computes `%y`."""
    return f"func.func @{name}({arguments}) -> {result} {{\n{body}\nreturn %y : {result}\n}}\n"


def generic(result, inputs, body, tensor=F4):
    """An elementwise op on float vectors. Its body reads `%a0`, `%a1` and so on, and computes `%r`."""
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(inputs) + 1))
    arguments = ", ".join(f"%a{number}: f32" for number in range(len(inputs) + 1))
    return f"""{result}_empty = tensor.empty() : {tensor}
{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
    ins({", ".join(inputs)} : {", ".join([tensor] * len(inputs))}) outs({result}_empty : {tensor}) {{
^bb0({arguments}):
{body}
linalg.yield %r : f32
}} -> {tensor}
"""


def unary(op, name="main"):
    return function(f"%x: {F4}", F4, f"%y = {op} %x : {F4}", name)


def with_constant(attribute, tensor="tensor<2x4xf32>"):
    return function(
        f"%x: {tensor}",
        tensor,
        f"%w = arith.constant {attribute} : {tensor}\n%y = arith.mulf %x, %w : {tensor}",
    )


PARAMETER = f'util.global private @w = #stream.parameter.named<"model"::"w"> : {F4}\n' + function(
    f"%x: {F4}", F4, f"%w = util.global.load @w : {F4}\n%y = arith.mulf %x, %w : {F4}"
)

SCALARS = f"""func.func @main(%x: {F4}, %k: f32, %at: index, %flag: i1) -> ({F4}, f32, index, i1) {{
  %empty = tensor.empty() : {F4}
  %s = linalg.fill ins(%k : f32) outs(%empty : {F4}) -> {F4}
  %p = arith.mulf %x, %s : {F4}
  %y = arith.select %flag, %p, %x : {F4}
  %e = tensor.extract %x[%at] : {F4}
  return %y, %e, %at, %flag : {F4}, f32, index, i1
}}"""

LOOKUP = function(
    "%table: tensor<7xf32>, %ids: tensor<40xi32>",
    "tensor<40xf32>",
    """%e = tensor.empty() : tensor<40xf32>
%y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
    iterator_types = ["parallel"]} ins(%ids : tensor<40xi32>) outs(%e : tensor<40xf32>) {
^bb0(%id: i32, %o: f32):
  %at = arith.index_cast %id : i32 to index
  %r = tensor.extract %table[%at] : tensor<7xf32>
  linalg.yield %r : f32
} -> tensor<40xf32>""",
)


def matmul(initial):
    """The second dynamic size must be 6."""
    return function(
        "%a: tensor<?x?xf32>, %b: tensor<6x3xf32>",
        "tensor<?x3xf32>",
        f"""%c0 = arith.constant 0 : index
%zero = arith.constant 0.0 : f32
%m = tensor.dim %a, %c0 : tensor<?x?xf32>
%empty = tensor.empty(%m) : tensor<?x3xf32>
%zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
%y = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<6x3xf32>) outs({initial} : tensor<?x3xf32>)
    -> tensor<?x3xf32>""",
    )


WRAPPED = """util.func public @main(%view: !hal.buffer_view) -> !hal.buffer_view attributes {iree.abi.stub} {
  %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %m = util.assume.int %n<umin = 8, udiv = 8> : index
  %x = hal.tensor.import %view "x" : !hal.buffer_view -> tensor<?x2xf32>{%m}
  %c2 = arith.constant 2 : index
  %all = arith.muli %m, %c2 : index
  %flat = flow.tensor.reshape %x : tensor<?x2xf32>{%m} -> tensor<?xf32>{%all}
  %y = flow.dispatch.region -> (tensor<?xf32>{%all}) {
    %r = arith.addf %flat, %flat : tensor<?xf32>
    flow.return %r : tensor<?xf32>
  }
  %out = hal.tensor.export %y "y" : tensor<?xf32>{%all} -> !hal.buffer_view
  util.return %out : !hal.buffer_view
}"""

SORT = function(
    f"%x: {F4}",
    F4,
    f"""%e = tensor.empty() : {F4}
%y = iree_linalg_ext.sort dimension(0) ins(%x : {F4}) outs(%e : {F4}) {{
^bb0(%a: f32, %b: f32):
  %less = arith.cmpf olt, %a, %b : f32
  iree_linalg_ext.yield %less : i1
}} -> {F4}""",
)

# Only IREE knows this op.
SLICE = function(
    f"%x: {F4}",
    "tensor<2xf32>",
    f"""%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%y = flow.tensor.slice %x[%c1 for %c2] : {F4} -> tensor<2xf32>""",
)
