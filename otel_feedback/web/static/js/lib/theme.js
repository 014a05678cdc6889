// The theme follows the system until the reader picks one.
import { useEvent } from "./events.js";
import { useState } from "./preact.js";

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
  useEvent("themechange", () => setTheme(current()));
  return theme;
}

prefersDark.addEventListener("change", apply);
apply();
