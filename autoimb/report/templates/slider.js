"use strict";
(() => {
  const classes = JSON.parse(document.getElementById("slider-data").textContent);
  const part = (id) => document.getElementById(id);
  const [picker, stop] = [part("class"), part("stop")];
  const count = (rows) => Math.round(Math.max(rows, 0)).toLocaleString("en");
  const digits = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });
  const percent = (rows, among) => (among > 1e-6 ? `${share(Math.max(rows / among, 0))}%` : "–");
  // More decimals near 0% and 100%, where one would hide the rows that matter.
  const share = (value) => (100 * value).toFixed(Math.min(value, 1 - value) < 0.001 && value % 1 ? 3 : 1);
  const price = (id) => Math.max(part(id).valueAsNumber || 0, 0);
  let isOwnRule = true;

  function show() {
    const { name, rare, others, own, points } = classes[picker.selectedIndex];
    const [threshold, tp, fp, cost] = isOwnRule ? own : points[stop.valueAsNumber];
    const [fn, tn] = [rare - tp, others - fp];
    const rule = threshold === null ? "The model’s rule" : `Threshold ${digits(threshold)}`;
    const texts = {
      setting: rule + (isOwnRule && threshold !== null ? " (chosen)" : ""),
      "class-name": name,
      tp: count(tp),
      fp: count(fp),
      fn: count(fn),
      tn: count(tn),
      precision: percent(tp, tp + fp),
      recall: percent(tp, rare),
      specificity: percent(tn, others),
      alerts: percent(tp + fp, rare + others),
      cost: digits(cost ?? (fp * price("fp-cost") + Math.max(fn, 0) * price("fn-cost")) / (rare + others)),
    };
    for (const [id, text] of Object.entries(texts)) part(id).textContent = text;
    stop.setAttribute("aria-valuetext", texts.setting);
    part("back").disabled = isOwnRule;
  }

  function reset() {
    const { start, points } = classes[picker.selectedIndex];
    stop.max = points.length - 1;
    stop.value = start;
    isOwnRule = true;
    show();
  }

  stop.addEventListener("input", () => (isOwnRule = false));
  picker.addEventListener("input", reset);
  part("back").addEventListener("click", reset);
  part("slider").addEventListener("input", show);
  part("slider").addEventListener("submit", (event) => event.preventDefault());
  reset();
})();
