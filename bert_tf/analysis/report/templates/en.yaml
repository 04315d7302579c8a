# The report's words. Values in braces are filled by Python's str.format.
title: Model evaluation
subtitle: "{model} on {rows:,} rows of {test_set}"
split_train: its training split
split_dev: its dev split
split_test: its test split

summary: In short
says_accuracy: "The model answers {accuracy:.1%} of these rows correctly. On other texts like them, expect {low:.1%} to {high:.1%}."
says_baseline: "Always answering the commonest label would get {accuracy:.1%}."
says_no_better: "These rows do not show that the model beats always answering the commonest label, which gets {accuracy:.1%}."
says_weakest: "It is weakest on \"{label}\", with an F1 of {f1:.1%}."
says_confusion: "Its commonest mistake is to take \"{label}\" for \"{answer}\" ({count:,} of {total:,})."
says_no_mistakes: It makes no mistake on these rows.
says_calibration: "Its stated confidence is off by {points:.1f} percentage points on average: it claims {confidence:.1%} and achieves {accuracy:.1%}."
says_plan: "Accept {coverage:.0%} of answers automatically, at {accuracy:.1%} accuracy, and send the rest to a person: those with a confidence below {threshold:g}."
says_plan_fails: "A confidence threshold of {threshold:g} reached {target:.1%} accuracy on dev, but here it accepts {coverage:.0%} of answers at only {accuracy:.1%}. Do not rely on it for such texts."
says_no_review: "On dev it reaches {target:.1%} accuracy without any review."
says_no_plan: "No confidence threshold reaches {target:.1%} accuracy on dev."
says_none_accepted: "No answer here reaches the confidence of {threshold:g} that was chosen on dev."
says_overlap: "{rows:,} rows also occur in training. Without them, accuracy is {accuracy:.1%} and macro-F1 {macro_f1:.1%}."
says_all_seen: Every row also occurs in training, so these scores are too high.
says_dev: These rows chose the weights, the temperature and the thresholds, so they flatter the model.
says_rejected: "{rows:,} rows of the file could not be used, and are not scored."

accuracy: Accuracy
macro_precision: Macro precision
macro_recall: Macro recall
macro_f1: Macro-F1
precision: Precision
recall: Recall
f1: F1
label: Label
rows: Rows
macro: Macro average
unseen: Macro, without training rows

scores: Scores by label
scores_help: "Precision: how often the model is right when it gives this label. Recall: how many of the label's rows it finds. F1 balances the two. Small figures are 95% intervals."

confusion: What is taken for what
confusion_help: A row is a true label, and a column is the model's answer. The diagonal is right.
confusion_cut: "These are the {shown} labels, of {total:,}, that are in the most mistakes. metrics.json has all."
other_labels: Others
answer: Answer

calibration: Does confidence mean what it says?
calibration_help: "Answers are grouped by confidence; larger dots hold more. Below the diagonal the model is too sure. Expected calibration error: {error:.3f}."
confidence: Confidence
model_line: Accuracy
ideal_line: Perfect calibration

review: What can be accepted automatically?
review_help: Each threshold was chosen on dev, and is measured on these rows. Give it to predict or serve as
review_marked: "The marked row accepts the most while reaching {target:.1%} on dev."
review_none: This model has no dev results to choose thresholds on. Train with a dev split.
threshold: Threshold
accepted: Accepted
to_review: To review
on_dev: "Dev: accepted, accuracy"

by_length: Results by length of text
by_column: "Results by {column}"
tokens: Tokens
truncated: truncated
empty_value: (empty)
other_values: (all others)

mistakes: The most confident mistakes
mistakes_help: "A confident mistake is often a wrong label in the data. errors.csv lists all {count:,}."
supports: drove the wrong answer
opposes: spoke against it
line: "line {line}"

training: Training
training_help: "The dotted rule marks the weights that were kept, from step {step:,}."
training_none: This model was not trained here, so it has no training curves.
loss_chart: Loss
score_chart: Dev scores
epoch: Epoch
train_loss: Training loss
dev_loss: Dev loss
dev_macro_f1: Dev macro-F1
dev_accuracy: Dev accuracy

origin: How the model was made
model: Model
test_set: Scored on
overlap: Rows also in training
overlap_unknown: "Unknown: this model keeps no list of its training texts."
data: Training data
text_settings: Text
weights: Starting weights
options: Options
temperature: Temperature
devices: Trained on
versions: Versions
