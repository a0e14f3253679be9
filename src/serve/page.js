// The token lives only in this page's memory. The server has escaped all that it sends.
const [form, field, content, trouble] = ["unlock", "token", "content", "trouble"].map((id) => document.getElementById(id));
let token = "";

async function refresh() {
  if (!form.hidden && !token) return;
  try {
    const response = await fetch("page.html", { headers: token ? { Authorization: `Bearer ${token}` } : {} });
    const isRefused = response.status === 401;
    form.hidden = !isRefused;
    if (isRefused) token = "";
    if (response.ok || isRefused) content.innerHTML = response.ok ? await response.text() : "";
    trouble.textContent = response.ok ? "" : isRefused ? "That is not the token." : "There is no current snapshot.";
  } catch {
    trouble.textContent = "The server does not answer. What is shown may be old.";
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  token = field.value.trim();
  field.value = "";
  refresh();
});
setInterval(refresh, Number(document.body.dataset.refreshMs));
