const byText = new Intl.Collator(undefined, { numeric: true }).compare;
const numberOf = cell => Number(cell.dataset.v?.replace("inf", "Infinity"));

document.addEventListener("click", event => {
  const header = event.target.closest("th");
  if (!header) return;
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = header.closest("table").tBodies[0];
  const rows = [...body.rows].sort((...pair) => {
    const [a, b] = pair.map(row => row.cells[header.cellIndex]);
    const blankLast = !a.textContent - !b.textContent;
    return blankLast || sign * (numberOf(a) - numberOf(b) || byText(a.textContent, b.textContent));
  });
  body.append(...rows);
});
