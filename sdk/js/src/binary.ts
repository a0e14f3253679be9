import { createRequire } from "node:module";

/** The npm package that holds the binary for this platform. */
export const PLATFORM_PACKAGE = `run-health-${process.platform}-${process.arch}`;

/** The path of that package's binary, if it is installed. */
export function packagedBinary(): string | undefined {
  const name = process.platform === "win32" ? "health.exe" : "health";
  try {
    return createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/${name}`);
  } catch {
    return undefined;
  }
}
