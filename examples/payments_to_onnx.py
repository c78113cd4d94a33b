"""From a CSV of payments to a report, rules, scores and one ONNX file.

    python examples/payments_to_onnx.py PAYMENTS.csv [-o FOLDER] [--model knn]

The file has the columns of IBM's AML data (Altman et al., github.com/IBM/AML-Data).
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime

import lookalike as la
from lookalike.export import onnx_inputs
from lookalike.models.report import write_report

TARGET = "Is Laundering"
KINDS = {"From Bank": "category", "To Bank": "category"}  # numerals that are names
# In a sample that keeps all laundering but few other payments, these give the label away.
IGNORED = ["Timestamp", "Account", "Account_duplicated_0"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("payments", type=Path)
parser.add_argument("-o", "--output", type=Path, default=Path("payments"), help="a folder")
parser.add_argument("--model", default="knn", help="knn, net, seqone or rules")
arguments = parser.parse_args()
folder = arguments.output
folder.mkdir(parents=True, exist_ok=True)

# Every fifth payment stands for the new ones, which nothing is learned from.
table = la.read_table(arguments.payments, kinds=KINDS)
is_new = np.arange(len(table)) % 5 == 4
past, new = table.filter(~is_new), table.filter(is_new)
options = {"ignore": IGNORED, "kinds": KINDS, "progress": True}

write_report(past, TARGET, folder / "report.html", models=[arguments.model], **options)

rules = la.mine_rules(past, TARGET, **options)
print(rules, end="\n\n")
(folder / "rules.sql").write_text(rules.to_sql(), "utf-8")

model = la.fit(past, TARGET, arguments.model, **options)
print(model.evaluate(new), end="\n\n")
la.write_table(model.results(new, explain=3), folder / "scores.xlsx")

print(la.to_onnx(model, folder / "model.onnx"))

# A service needs only onnxruntime, and each column as numbers, text or epoch seconds.
session = onnxruntime.InferenceSession(folder / "model.onnx")
predictions, probabilities, *_ = session.run(None, onnx_inputs(model, new))
np.testing.assert_array_equal(predictions, model.predict(new))
np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-5)
print(f"\nonnxruntime gives the same answers for {len(new):,} new payments. See {folder}.")
