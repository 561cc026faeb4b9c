// Only the reader's clock can show that the monitor has stopped.
const sampled = document.querySelector("#sampled time");
if (sampled) {
  const minutes = Math.max(Date.now() - Date.parse(sampled.dateTime), 0) / 60000;
  const [size, unit] = minutes < 120 ? [1, "minute"] : minutes < 2880 ? [60, "hour"] : [1440, "day"];
  const age = minutes < 1 ? "just now" : new Intl.RelativeTimeFormat("en").format(-Math.floor(minutes / size), unit);
  document.getElementById("age").textContent = `(${age})`;
}
setTimeout(() => location.reload(), 60000);
