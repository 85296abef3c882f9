// A Markdown table that is too wide for the page becomes a card for each row.
function fitTables() {
  for (const table of document.querySelectorAll(".bd-article table.table")) {
    const names = [...table.querySelectorAll("thead th")].map((name) => name.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.name = names[cell.cellIndex] ?? "";
    table.classList.remove("vd-cards");
    table.classList.toggle("vd-cards", table.scrollWidth > table.parentElement.clientWidth + 1);
  }
}

addEventListener("load", fitTables);
addEventListener("resize", fitTables);
