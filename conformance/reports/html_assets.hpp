// The style and the script of the HTML report. The page is whole without the script.
#pragma once

#include <string_view>

namespace tenon::conformance {

inline constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --page: #fff; --text: #1c2128; --faint: #59636e; --line: #d8dee4;
  --panel: #f6f8fa; }
.passed { --ink: #116329; --wash: #e2f6e7; }
.failed { --ink: #a40e26; --wash: #ffe1e1; }
.waived { --ink: #6e40c9; --wash: #f0e8ff; }
.host { --ink: #7d4e00; --wash: #fff3c9; }
.declined { --ink: #0a53a8; --wash: #e0efff; }
.skipped, .barred { --ink: #59636e; --wash: #eaeef2; }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #14171c; --text: #e3e7ec; --faint: #9aa4b0; --line: #333b45; --panel: #1c2128; }
  .passed { --ink: #7ee2a0; --wash: #16301f; }
  .failed { --ink: #ffa3a8; --wash: #4a1a1f; }
  .waived { --ink: #cdb0ff; --wash: #2e2348; }
  .host { --ink: #f0c674; --wash: #3a2f12; }
  .declined { --ink: #9ccaff; --wash: #152c47; }
  .skipped, .barred { --ink: #9aa4b0; --wash: #262c34; }
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0 auto; padding: 24px 20px 64px; max-width: 1240px; background: var(--page);
  color: var(--text); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0 0 16px; font-size: 22px; }
h1 small { display: block; color: var(--faint); font-size: 14px; font-weight: 400; }
h2 { margin: 32px 0 10px; font-size: 18px; }
p { margin: 6px 0; }
.faint, dt { color: var(--faint); }
code, pre, tbody th, .cause li summary {
  font-family: ui-monospace, monospace; font-size: 13px; }
pre { margin: 8px 0; padding: 10px 12px; background: var(--panel); border-radius: 6px;
  white-space: pre-wrap; }
.verdict { padding: 14px 18px; background: var(--wash); border-left: 6px solid var(--ink);
  border-radius: 6px; }
.verdict strong { color: var(--ink); font-size: 24px; }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(220px, 1fr)); gap: 12px;
  margin: 12px 0; }
.cards > div { padding: 10px 14px; border: 1px solid var(--line); border-radius: 6px; }
.tag { padding: 1px 8px; border-radius: 10px; background: var(--wash); color: var(--ink);
  font-size: 13px; white-space: nowrap; }
.cards .tag { float: right; font-weight: 600; }
.facts { overflow-x: auto; display: flex; flex-wrap: wrap; gap: 8px 40px; align-items: start;
  margin-top: 20px; }
dl { flex: 1 1 380px; display: grid; grid-template-columns: max-content 1fr; gap: 3px 16px;
  margin: 0; font-size: 14px; }
dd { margin: 0; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums;
  overflow-wrap: normal; }
th, td { padding: 3px 8px; text-align: right; }
th:first-child { text-align: left; }
tbody th { font-weight: 400; }
thead th { border-bottom: 1px solid var(--line); background: var(--page); }
.cause { margin: 8px 0; padding: 8px 14px; border: 1px solid var(--line);
  border-left: 4px solid var(--ink); border-radius: 6px; }
.cause dl { grid-template-columns: minmax(90px, max-content) 1fr; margin: 8px 0; }
.cause dd code { user-select: all; }
summary { cursor: pointer; }
.cause ul { margin: 6px 0; padding-left: 16px; list-style: none; }
form { display: flex; flex-wrap: wrap; gap: 8px 12px; align-items: center; margin: 10px 0; }
input, select { padding: 5px 8px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--page); color: inherit; font: inherit; }
.scroll { max-height: 85vh; overflow: auto; }
#grid { width: 100%; border-collapse: separate; border-spacing: 0; }
#grid thead th { position: sticky; top: 0; }
#grid td, #grid thead th + th { padding: 3px 4px; width: 8%; text-align: center; }
#grid td { border: 1px solid var(--page); background: var(--wash); color: var(--ink); }
#grid td.failed { font-weight: 700; }
#grid a { color: inherit; }
#grid tbody tr:hover th { background: var(--panel); }
@media print { .scroll { max-height: none; } form { display: none; } }
)css";

inline constexpr std::string_view kPageScript = R"js(
const form = document.querySelector("form");
const rows = [...document.querySelectorAll("#grid tr")];
function filter() {
  const words = form.op.value.toLowerCase().split(/[\s,]+/).filter(Boolean);
  const column = form.dtype.selectedIndex;
  let shown = 0;
  for (const row of rows) {
    const [name, ...cells] = row.cells;
    cells.forEach((cell, i) => { cell.hidden = column > 0 && i + 1 !== column; });
    if (row === rows[0]) continue;
    const has = (cell) => !cell.hidden && cell.dataset.has &&
        (!form.outcome.value || cell.dataset.has.split(" ").includes(form.outcome.value));
    const text = name.textContent.toLowerCase();
    row.hidden = !cells.some(has) ||
        (words.length > 0 && !words.some((word) => text.includes(word)));
    shown += !row.hidden;
  }
  form.shown.value = `${shown} of ${rows.length - 1} ops`;
}
function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target) target.open = true;
}
if (form) {
  form.hidden = false;
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  filter();
}
addEventListener("hashchange", reveal);
reveal();
)js";

}  // namespace tenon::conformance
