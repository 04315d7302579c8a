# The report's words. Values in braces are filled by Python's str.format.
title: 模型评估报告
subtitle: "模型 {model} · {test_set} · {rows:,} 条"
split_train: 训练集
split_dev: 验证集
split_test: 测试集

summary: 结论
says_accuracy: "模型答对了 {accuracy:.1%} 的样本。在同类的其他文本上，准确率预计在 {low:.1%} 到 {high:.1%} 之间。"
says_baseline: "如果总是回答最常见的类别，准确率为 {accuracy:.1%}。"
says_no_better: "这些样本不能证明模型好于总是回答最常见的类别（准确率 {accuracy:.1%}）。"
says_weakest: "表现最弱的类别是“{label}”，F1 为 {f1:.1%}。"
says_confusion: "最常见的错误是把“{label}”判成“{answer}”（{total:,} 个错误中占 {count:,} 个）。"
says_no_mistakes: 模型在这些样本上没有出错。
says_calibration: "置信度与实际准确率平均相差 {points:.1f} 个百分点：平均置信度 {confidence:.1%}，实际准确率 {accuracy:.1%}。"
says_plan: "可自动采纳 {coverage:.0%} 的结果，其准确率为 {accuracy:.1%}；其余置信度低于 {threshold:g} 的交给人工复核。"
says_plan_fails: "置信度阈值 {threshold:g} 在验证集上达到了 {target:.1%} 的准确率，但在这里采纳 {coverage:.0%} 的结果，准确率只有 {accuracy:.1%}。对这类文本请勿依赖它。"
says_no_review: "在验证集上，不经复核即可达到 {target:.1%} 的准确率。"
says_no_plan: "在验证集上，没有哪个置信度阈值能达到 {target:.1%} 的准确率。"
says_none_accepted: "这里没有任何结果达到在验证集上选定的置信度 {threshold:g}。"
says_overlap: "有 {rows:,} 条样本也出现在训练数据中。去掉后，准确率为 {accuracy:.1%}，宏平均 F1 为 {macro_f1:.1%}。"
says_all_seen: 所有样本都出现在训练数据中，因此分数偏高。
says_dev: 权重、温度和阈值都是用这些样本选出的，因此分数偏乐观。
says_rejected: "文件中有 {rows:,} 行无法使用，未计入分数。"

accuracy: 准确率
macro_precision: 宏平均精确率
macro_recall: 宏平均召回率
macro_f1: 宏平均 F1
precision: 精确率
recall: 召回率
f1: F1
label: 类别
rows: 样本数
macro: 宏平均
unseen: 宏平均（不含训练样本）

scores: 各类别得分
scores_help: 精确率：模型判为该类时有多少是对的。召回率：该类样本有多少被找出。F1 兼顾两者。小字为 95% 置信区间。

confusion: 混淆矩阵
confusion_help: 每行是真实类别，每列是模型的判断，对角线上是判对的。
confusion_cut: "共 {total:,} 个类别，这里是涉及错误最多的 {shown} 个。完整矩阵见 metrics.json。"
other_labels: 其他
answer: 模型判断

calibration: 置信度可信吗？
calibration_help: "按置信度分组，点越大样本越多。低于对角线表示模型过于自信。期望校准误差：{error:.3f}。"
confidence: 置信度
model_line: 准确率
ideal_line: 完全校准

review: 哪些结果可以自动采纳？
review_help: 阈值在验证集上选定，再在这些样本上检验。在 predict 或 serve 中对应参数
review_marked: "标出的一行在验证集上达到 {target:.1%} 的准确率，且采纳最多。"
review_none: 该模型没有可用来选阈值的验证集结果。请在训练时提供验证集。
threshold: 阈值
accepted: 采纳
to_review: 复核
on_dev: 验证集：采纳、准确率

by_length: 按文本长度
by_column: "按 {column}"
tokens: 词元数
truncated: 已截断
empty_value: （空）
other_values: （其余全部）

mistakes: 置信度最高的错误
mistakes_help: "高置信度的错误常常是数据标错了。全部 {count:,} 个错误见 errors.csv。"
supports: 促成了错误判断
opposes: 与该判断相反
line: "第 {line} 行"

training: 训练过程
training_help: "竖向虚线标出保留的权重（第 {step:,} 步）。"
training_none: 该模型不是在这里训练的，没有训练曲线。
loss_chart: 损失
score_chart: 验证集得分
epoch: 轮次
train_loss: 训练损失
dev_loss: 验证损失
dev_macro_f1: 验证集宏平均 F1
dev_accuracy: 验证集准确率

origin: 模型的来历
model: 模型
test_set: 评估数据
overlap: 与训练数据重复的样本
overlap_unknown: 未知：该模型没有保存训练文本的清单。
data: 训练数据
text_settings: 文本处理
weights: 初始权重
options: 训练参数
temperature: 温度
devices: 训练设备
versions: 版本
