"""Cases that go wrong on purpose. Workers import them by name, so they cannot live in a test file."""

import ctypes
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.core.case import Case, DataSet, PropertyCheck, Reference, Subject
from harness.core.errors import LoadError, SkipCase
from harness.formats.mlir.model import MlirModel

X = np.array([1, 2, 3], np.int32)
TYPE = "tensor<3xi32>"


def function(body):
    return f"func.func @main(%x: {TYPE}) -> {TYPE} {{\n{body}\nreturn %y : {TYPE}\n}}"


def adding(amount):
    return function(f"%c = arith.constant dense<{amount}> : {TYPE}\n%y = arith.addi %x, %c : {TYPE}")


ENDLESS = function(f"""
%zero = arith.constant 0 : index
%first = tensor.extract %x[%zero] : {TYPE}
%none = arith.constant 0 : i32
%last = scf.while (%value = %first) : (i32) -> i32 {{
  %go = arith.cmpi ne, %value, %none : i32
  scf.condition(%go) %value : i32
}} do {{
^bb0(%value: i32):
  %next = arith.muli %value, %first : i32
  scf.yield %next : i32
}}
%y = tensor.from_elements %last, %last, %last : {TYPE}""")

WILD_READ = function(f"""
%far = arith.constant 1000000000000 : index
%value = tensor.extract %x[%far] : {TYPE}
%y = tensor.from_elements %value, %value, %value : {TYPE}""")

# Valid MLIR that passes IREE's input conversion, and that its code generator then cannot handle.
LATE_FAILURE = function(f"""
%y = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                     iterator_types = ["parallel"]}} ins(%x : {TYPE}) outs(%x : {TYPE}) {{
^bb0(%a: i32, %b: i32):
  %r = math.ipowi %a, %a : i32
  linalg.yield %r : i32
}} -> {TYPE}""")

# IREE's compiler divides by the inner size.
COMPILER_CRASH = function(f"""
%column = tensor.expand_shape %x [[0, 1]] output_shape [3, 1] : {TYPE} into tensor<3x1xi32>
%a = tensor.empty() : tensor<3x0xi32>
%b = tensor.empty() : tensor<0x1xi32>
%c = linalg.matmul ins(%a, %b : tensor<3x0xi32>, tensor<0x1xi32>)
                   outs(%column : tensor<3x1xi32>) -> tensor<3x1xi32>
%y = tensor.collapse_shape %c [[0, 1]] : tensor<3x1xi32> into {TYPE}""")

# (x @ x) ** 2 @ x. IREE's code generator for CPUs gives NaN for a negative base, which VMVX does not.
POWER_BETWEEN_PRODUCTS = """
!m = tensor<2x2xf32>
func.func @main(%x: !m) -> !m {
  %zeros = arith.constant dense<0.0> : !m
  %a = linalg.matmul ins(%x, %x : !m, !m) outs(%zeros : !m) -> !m
  %twos = arith.constant dense<2.0> : !m
  %a2, %exponents = util.optimization_barrier %a, %twos : !m, !m
  %b = math.powf %a2, %exponents : !m
  %y = linalg.matmul ins(%b, %x : !m, !m) outs(%zeros : !m) -> !m
  return %y : !m
}"""


def misbehave(how):
    if how == "segfault":
        ctypes.string_at(0)
    elif how == "abort":
        os.abort()
    elif how == "exit":
        os._exit(3)
    elif how == "hang":
        time.sleep(600)
    elif how == "bloat":
        hoard = np.ones(1 << 30, np.uint8)
        time.sleep(600)
        del hoard
    elif how == "bloat in a fork":
        if os.fork() == 0:
            misbehave("bloat")
        os.wait()
    elif how == "raise":
        raise RuntimeError("no kernel for 'node_17' of size 42")
    elif how == "unreadable":
        raise LoadError("some/folder/model.onnx: the file is empty")
    elif how == "absent":
        raise SkipCase("not on this machine")


@dataclass(frozen=True, kw_only=True)
class MlirCase(Case):
    """`x + amount`, expected to be `x + expected`, once for each entry of `expected`."""

    amount: int = 1
    expected: tuple = ()
    text: str = ""
    in_load: str = ""
    in_reference: str = ""
    only_once: Path | None = None  # misbehaves only while this file is not there
    property_says: str | None = None
    data: tuple = ()  # an input and its output, in place of the usual ones

    def load(self):
        if not (self.only_once and self.only_once.exists()):
            if self.only_once:
                self.only_once.touch()
            misbehave(self.in_load)
        data_sets = [DataSet([X], [X + np.int32(each)]) for each in self.expected] or [DataSet([X])]
        if self.data:
            data_sets = [DataSet(self.data[:1], self.data[1:])]
        check = PropertyCheck("says", lambda *values: self.property_says) if self.property_says else None
        model, references = MlirModel(self.text or adding(self.amount)), [Reference("numpy", self.reference)]
        return Subject(model, data_sets, ops=["Add"], references=references, property_check=check)

    def reference(self, inputs):
        misbehave(self.in_reference)
        return [inputs[0] + np.int32(self.amount)]


class Disputed(MlirCase):
    """Its first reference is wrong, and its second is right."""

    def load(self):
        subject = super().load()
        return replace(subject, references=[Reference("idle", list), *subject.references])
