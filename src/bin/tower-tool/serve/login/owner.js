// Lets the server's plain address, and the links that it gives out, lead to the secret path of the
// owner's login. Unlike a cookie, what is stored here is kept from other ports.

const KEY = "secret path";

if (document.getElementById("person")) {
  localStorage.setItem(KEY, /^\/own\/[\w-]+/.exec(location.pathname)?.[0] ?? "");
} else {
  const secret = localStorage.getItem(KEY);
  const next = new URLSearchParams(location.search).get("next");
  const isLoggedIn = secret && (await fetch(`${secret}/`, { method: "HEAD" })).ok;
  if (isLoggedIn) location.replace(secret + (next?.startsWith("/") ? next : "/") + location.hash);
}

export {};
