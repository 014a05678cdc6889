// The theme follows the system until the reader picks one.
import { useEffect, useState } from "./preact.js";

const KEY = "otel-feedback.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const current = () => localStorage.getItem(KEY) ?? (prefersDark.matches ? "dark" : "light");

function apply() {
  document.documentElement.dataset.theme = current();
  dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  localStorage.setItem(KEY, current() === "dark" ? "light" : "dark");
  apply();
}

export function useTheme() {
  const [theme, setTheme] = useState(current);
  useEffect(() => {
    const update = () => setTheme(current());
    addEventListener("themechange", update);
    return () => removeEventListener("themechange", update);
  }, []);
  return theme;
}

prefersDark.addEventListener("change", apply);
apply();
