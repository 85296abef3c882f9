// A short name in code stays whole, or a flag such as --scale would break at its dashes.
function keepNamesWhole() {
  for (const name of document.querySelectorAll(".bd-article code .pre")) {
    if (name.textContent.length <= 24) name.style.whiteSpace = "nowrap";
  }
}

// A Markdown table that is too wide for the page becomes a card for each row.
function fitTables() {
  for (const table of document.querySelectorAll(".bd-article table.table")) {
    const names = [...table.querySelectorAll("thead th")].map((name) => name.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.name = names[cell.cellIndex] ?? "";
    table.classList.remove("vd-cards");
    table.classList.toggle("vd-cards", table.scrollWidth > table.parentElement.clientWidth + 1);
  }
}

addEventListener("DOMContentLoaded", keepNamesWhole);
addEventListener("load", fitTables);
addEventListener("resize", fitTables);
