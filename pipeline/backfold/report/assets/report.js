"use strict";

const drawing = JSON.parse(document.getElementById("drawing").textContent);
const plots = [...document.querySelectorAll(".plot")];
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const config = {
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["resetScale2d", "toImage"]],
  toImageButtonOptions: { format: "svg", filename: "backfold" },
};

function isDark() {
  if (root.classList.contains("printing")) return false;
  return root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches;
}

// A copy, because Plotly writes into what it is given.
function recoloured(node, colours, isColour = false) {
  if (Array.isArray(node)) return node.map((item) => recoloured(item, colours, isColour));
  if (node === null || typeof node !== "object") return (isColour && colours[node]) || node;
  return Object.fromEntries(
    Object.entries(node).map(([key, item]) => [key, recoloured(item, colours, key.includes("color"))]),
  );
}

function draw(plot, index) {
  const { data, layout } = drawing.panels[index];
  const own = { ...layout, template: drawing.template, width: plot.clientWidth };
  // On a touch screen a drag must scroll the page.
  if (matchMedia("(pointer: coarse)").matches) own.dragmode = false;
  const figure = recoloured({ data, layout: own }, isDark() ? drawing.dark : {});
  if (plot.clientWidth < 420) figure.layout.font = { size: 10.5 };
  return Plotly.react(plot, { ...figure, config });
}

// One at a time, so that the page scrolls meanwhile.
let round = 0;
async function drawAll() {
  const own = ++round;
  delete root.dataset.drawn;
  for (const [index, plot] of plots.entries()) {
    await new Promise((resume) => setTimeout(resume));
    if (own !== round) return;
    await draw(plot, index).catch(console.error);
  }
  root.dataset.drawn = Math.round(performance.now());
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const rising = heading.ariaSort !== "ascending";
  const numeric = heading.classList.contains("n");
  const words = new Intl.Collator(undefined, { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: numeric ? cell.dataset.order : cell.textContent };
  });
  keyed.sort(({ key: one }, { key: other }) => {
    if (one === "" || other === "") return (one === "") - (other === "");
    return (numeric ? one - other : words.compare(one, other)) * (rising ? 1 : -1);
  });
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = rising ? "ascending" : "descending";
  body.append(...keyed.map(({ row }) => row));
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
document.getElementById("theme").addEventListener("click", () => {
  root.dataset.theme = isDark() ? "light" : "dark";
  drawAll();
});
prefersDark.addEventListener("change", drawAll);

let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) drawAll();
  width = innerWidth;
});

// The browser takes its picture as soon as this returns, so nothing here may wait.
addEventListener("beforeprint", () => {
  root.classList.add("printing");
  plots.forEach(draw);
});
addEventListener("afterprint", () => {
  root.classList.remove("printing");
  drawAll();
});

drawAll();
