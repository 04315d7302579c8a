// Texts and labels reach the page only as text nodes, so they stay text.
// WeChat on an iPhone uses the phone's Safari, which may be old: use nothing newer than Safari 14.1.

const WORDS = {
  en: {
    title: "Try the model",
    key: "API key",
    unlock: "Continue",
    text: "Text",
    textB: "Second text",
    predict: "Predict",
    explain: "Explain",
    working: "Working…",
    cancel: "Cancel",
    retry: "Try again",
    review: "Needs review",
    noTag: "No tag",
    value: "predicted value",
    reasons: "What drove the answer",
    about: "Explain for",
    given: "The answer",
    others: "Not in the answer",
    supports: "for this label",
    opposes: "against it",
    raises: "raises the number",
    lowers: "lowers it",
    unread: "The text is longer than the model reads. It never saw the struck-out part.",
    exported: "An export cannot explain its answers. For that, serve its run folder.",
    byColumn: "An answer for each column",
    columnsNote: "Each percentage is the confidence in that answer. Open a row for its other labels.",
    kinds: {
      single_label: (model) => `Picks one of ${model.labels.length} labels`,
      multi_label: (model) => `Gives any of ${model.labels.length} tags`,
      ordinal: (model) => `Picks one of ${model.labels.length} ordered labels`,
      regression: () => "Predicts a number",
      several_columns: (model) => `Answers ${model.columns.length} label columns`,
    },
    notes: {
      multi_label: "Each tag is judged alone, against its own threshold, so they need not total 100%.",
      ordinal: "The answer is the median, which is not always the longest bar.",
    },
    reads: (tokens) => `reads up to ${tokens} tokens`,
    confidence: (share) => `${share} confidence`,
    setConfidence: (share) => `${share} confidence that no tag is wrong or missing`,
    expected: (value) => `expected value ${value}`,
    showAll: (count) => `Show all ${count}`,
    empty: "Type a text first.",
    emptyB: "This model takes two texts. Type the second too.",
    nothingLeft: "Nothing is left of this text once links, markup and invisible characters are removed.",
    keyForm: "Enter the key alone, without “Bearer”, spaces or Chinese characters.",
    unreachable: "The service does not answer.",
    slow: (seconds) => `The service gave no answer in ${seconds} seconds. Try again later.`,
    failed: (status) => `The service could not answer (error ${status}).`,
    401: "That key is not right.",
    403: "This service answers only its own machine. For others, start it with an API key.",
    413: "That text is too long.",
    503: "The service is busy. Try again shortly.",
  },
  zh: {
    title: "试用模型",
    key: "API 密钥",
    unlock: "继续",
    text: "文本",
    textB: "第二段文本",
    predict: "预测",
    explain: "解释",
    working: "正在处理…",
    cancel: "取消",
    retry: "重试",
    review: "需人工复核",
    noTag: "无标签",
    value: "预测值",
    reasons: "判断依据",
    about: "解释对象",
    given: "预测结果",
    others: "其他标签",
    supports: "支持该标签",
    opposes: "反对该标签",
    raises: "使数值升高",
    lowers: "使数值降低",
    unread: "文本超出了模型的读取长度，划线部分未被读取。",
    exported: "导出的模型无法给出解释。如需解释，请用训练输出目录启动服务。",
    byColumn: "各列的预测结果",
    columnsNote: "百分比是该结果的置信度。点开一行可查看其他标签。",
    kinds: {
      single_label: (model) => `从 ${model.labels.length} 个标签中选一个`,
      multi_label: (model) => `从 ${model.labels.length} 个标签中多选`,
      ordinal: (model) => `从 ${model.labels.length} 个等级中选一个`,
      regression: () => "预测一个数值",
      several_columns: (model) => `同时预测 ${model.columns.length} 个标签列`,
    },
    notes: {
      multi_label: "每个标签按各自的阈值单独判断，因此概率之和不必为 100%。",
      ordinal: "结果取中位数，不一定是概率最高的等级。",
    },
    reads: (tokens) => `最多读取 ${tokens} 个词元`,
    confidence: (share) => `置信度 ${share}`,
    setConfidence: (share) => `整组标签全对的置信度 ${share}`,
    expected: (value) => `期望值 ${value}`,
    showAll: (count) => `显示全部 ${count} 个`,
    empty: "请先输入文本。",
    emptyB: "该模型需要两段文本，请输入第二段。",
    nothingLeft: "去掉链接、网页标记和不可见字符后，这段文本没有剩余内容。",
    keyForm: "请只输入密钥本身，不要带“Bearer”、空格或中文字符。",
    unreachable: "无法连接到服务。",
    slow: (seconds) => `服务在 ${seconds} 秒内没有响应，请稍后再试。`,
    failed: (status) => `服务未能给出结果（错误 ${status}）。`,
    401: "密钥不正确。",
    403: "该服务只接受本机访问。如需从别处访问，请在启动时设置 API 密钥。",
    413: "文本过长。",
    503: "服务繁忙，请稍后再试。",
  },
};
const SECONDS_TO_ANSWER = 30;
const SECONDS_TO_EXPLAIN = 60;
const MOST_BARS = 12; // With more labels than this, only the first few show until asked for.
const FIRST_BARS = 5;

const chinese = navigator.language.toLowerCase().startsWith("zh");
const words = chinese ? WORDS.zh : WORDS.en;
const byId = (id) => document.getElementById(id);

let model = null; // The reply of /model.
let running = new AbortController(); // Of the one piece of work in hand.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children); // A string becomes a text node.
  return node;
}

// Rounding must not claim certainty.
function percent(share) {
  if (share > 0.999) return ">99.9%";
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

function number(value) {
  const digits = Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 };
  return value.toLocaleString("en", digits);
}

// ---- Calling the service

class Refusal extends Error {}

function complain(message, field) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
  field?.focus();
}

// The key is never stored.
async function call(path, body) {
  const key = byId("key").value.trim();
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(path, { ...request, signal: running.signal });
  const reply = await response.json();
  if (response.ok) return reply;
  if (response.status === 401) {
    byId("unlock").hidden = false;
    byId("ask").hidden = true;
    byId("key").focus();
    throw new Refusal(key && words[401]);
  }
  if (String(reply.error).startsWith("No text provided")) throw new Refusal(words.nothingLeft);
  throw new Refusal(words[response.status] ?? words.failed(response.status));
}

// Takes the place of any work in hand. While it runs, it shows, and can be cancelled.
async function work(seconds, steps) {
  running.abort();
  const own = (running = new AbortController());
  const timer = setTimeout(() => {
    own.abort();
    complain(words.slow(seconds));
  }, 1000 * seconds);
  complain("");
  byId("working").hidden = false;
  try {
    await steps();
  } catch (error) {
    if (!own.signal.aborted) complain(error instanceof Refusal ? error.message : words.unreachable);
  }
  clearTimeout(timer);
  if (own === running) byId("working").hidden = true;
}

async function readModel() {
  model = await call("model");
  const facts = [words.kinds[model.problem_type](model), words.reads(model.max_seq_length), model.form];
  byId("facts").textContent = facts.join(" · ");
  byId("unlock").hidden = true;
  byId("ask").hidden = false;
  byId("second").hidden = !model.pair;
  byId("explain").hidden = !model.can_explain;
  byId("exported").hidden = model.can_explain;
}

async function connect() {
  byId("retry").hidden = true;
  await work(SECONDS_TO_ANSWER, readModel);
  byId("retry").hidden = !(byId("ask").hidden && byId("unlock").hidden);
  byId("text").focus();
}

function typedTexts() {
  return { text: byId("text").value, text_b: model.pair ? byId("text-b").value : undefined };
}

function forgetAnswer() {
  running.abort();
  complain("");
  byId("answer").hidden = byId("reasons").hidden = true;
}

function ask(explaining) {
  forgetAnswer();
  if (!byId("text").value.trim()) return complain(words.empty, byId("text"));
  if (model.pair && !byId("text-b").value.trim()) return complain(words.emptyB, byId("text-b"));
  work(explaining ? SECONDS_TO_EXPLAIN : SECONDS_TO_ANSWER, async () => {
    await readModel(); // The service may have been restarted with another.
    showPrediction(await call("predict", typedTexts()));
    if (explaining && model.can_explain) await explain();
  });
}

async function explain() {
  byId("highlights").hidden = true;
  showExplanation(await call("explain", { ...typedTexts(), label: byId("about").value }));
}

// ---- Showing answers

// One column's facts and reply, with its labels ranked: those given, then the likeliest.
// The order comes from the facts, because JavaScript sorts an object's keys if they are numbers.
function partOf(facts, reply) {
  if (!reply.probabilities) return { ...facts, reply, given: [], ranked: [] };
  const given = reply.tags ?? [reply.sentiment];
  const rank = (label) => reply.probabilities[label] + (given.includes(label) ? 2 : 0);
  const ranked = [...facts.labels].sort((a, b) => rank(b) - rank(a));
  return { ...facts, reply, given: ranked.slice(0, given.length), ranked };
}

function verdict({ reply, given }) {
  if (!reply.probabilities) return [number(reply.predicted_value)];
  if (!reply.tags) return given;
  return given.length ? given.map((tag) => element("span", "tag", tag)) : [words.noTag];
}

function remarks({ reply }) {
  if (!reply.probabilities) return words.value;
  const sure = (reply.tags ? words.setConfidence : words.confidence)(percent(reply.confidence));
  return "expected_value" in reply ? `${sure} · ${words.expected(number(reply.expected_value))}` : sure;
}

function bars({ problem_type, labels, reply, given, ranked }) {
  if (!ranked.length) return [];
  const shown = labels.length > MOST_BARS ? ranked.slice(0, Math.max(FIRST_BARS, given.length)) : labels;
  const rows = (problem_type === "ordinal" ? labels : ranked).map((label) => {
    const [share, bar] = [reply.probabilities[label], element("span", "bar")];
    bar.style.setProperty("--share", `${(100 * share).toFixed(1)}%`);
    const cells = [element("span", "name", label), bar, element("span", "share", percent(share))];
    const row = element("li", given.includes(label) ? "given" : "", ...cells);
    return Object.assign(row, { hidden: !shown.includes(label) });
  });
  const more = element("button", "more", words.showAll(labels.length));
  more.hidden = shown.length === labels.length;
  more.addEventListener("click", () => {
    for (const row of rows) row.hidden = false;
    more.hidden = true;
  });
  return [element("ol", "bars", ...rows), more, element("p", "quiet", words.notes[problem_type] ?? "")];
}

function columnRow(part) {
  const { confidence } = part.reply;
  // A long name such as service_wait_time then wraps between its words.
  const name = part.name.split(/(_)/).flatMap((piece) => (piece === "_" ? [piece, element("wbr", "")] : piece));
  const cells = [element("span", "name", ...name), element("strong", "labels", ...verdict(part))];
  if (!part.ranked.length) return element("div", "column", ...cells);
  cells.push(element("span", confidence < model.min_confidence ? "share low" : "share", percent(confidence)));
  const inside = [element("p", "quiet", remarks(part)), ...bars(part)];
  return element("details", "", element("summary", "column", ...cells), ...inside);
}

function showPrediction(reply) {
  const parts = reply.columns
    ? model.columns.map((column) => partOf(column, reply.columns[column.name]))
    : [partOf(model, reply)];
  const [first] = parts;
  if (reply.columns) {
    const note = element("p", "quiet", first.ranked.length ? words.columnsNote : "");
    byId("label").replaceChildren(element("h2", "", words.byColumn));
    byId("remarks").textContent = "";
    byId("scores").replaceChildren(note, element("div", "columns", ...parts.map(columnRow)));
  } else {
    byId("label").replaceChildren(element("strong", "labels", ...verdict(first)));
    byId("remarks").textContent = remarks(first);
    byId("scores").replaceChildren(...bars(first));
  }
  byId("review").hidden = !reply.needs_review;
  offerLabels(parts);
  reveal(byId("answer"));
}

// What can be explained, as /explain spells it. The first is chosen.
function offerLabels(parts) {
  const given = Object.assign(element("optgroup", ""), { label: words.given });
  const others = Object.assign(element("optgroup", ""), { label: words.others });
  for (const part of parts) {
    if (!part.ranked.length) given.append(new Option(part.name ?? "", part.name ?? ""));
    for (const label of part.ranked) {
      const [shown, sent] = part.name ? [`${part.name}: ${label}`, `${part.name}=${label}`] : [label, label];
      (part.given.includes(label) ? given : others).append(new Option(shown, sent));
    }
  }
  byId("about").replaceChildren(...[given, others].filter((group) => group.children.length));
  byId("about").selectedIndex = 0;
  byId("choice").hidden = byId("about").length < 2;
}

function showExplanation({ confidence, segments }) {
  const all = segments.flat();
  const largest = all.reduce((most, span) => Math.max(most, Math.abs(span.score)), 0);
  const mark = ({ text, score, read }) => {
    if (!read) return element("s", "", text);
    const node = element("span", score < 0 ? "opposes" : "supports", text);
    node.style.setProperty("--strength", (0.65 * Math.abs(score)) / (largest || 1));
    return Object.assign(node, { title: score.toFixed(3) });
  };
  byId("segments").replaceChildren(...segments.map((spans) => element("p", "", ...spans.map(mark))));
  byId("unread").hidden = all.every((span) => span.read);
  byId("supports").textContent = confidence === null ? words.raises : words.supports;
  byId("opposes").textContent = confidence === null ? words.lowers : words.opposes;
  byId("highlights").hidden = false;
  reveal(byId("reasons"));
}

function reveal(node) {
  node.hidden = false;
  node.scrollIntoView({ block: "nearest" });
}

// ---- Starting

document.documentElement.lang = chinese ? "zh-Hans" : "en";
for (const node of document.querySelectorAll("[data-words]")) {
  node.textContent = words[node.dataset.words];
}
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  if (/^[!-~]+$/.test(byId("key").value.trim())) connect();
  else complain(words.keyForm, byId("key"));
});
byId("retry").addEventListener("click", connect);
byId("predict").addEventListener("click", () => ask(false));
byId("explain").addEventListener("click", () => ask(true));
byId("cancel").addEventListener("click", () => running.abort());
byId("about").addEventListener("change", () => work(SECONDS_TO_EXPLAIN, explain));
byId("ask").addEventListener("input", forgetAnswer);
byId("ask").addEventListener("keydown", (event) => {
  // Safari ends the composition before this event, and marks it only by the key code.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || composing) return;
  event.preventDefault(); // A line break would count as an edit, and cancel the request.
  ask(false);
});
connect();
