export const plainText = (line) => line.map(({ text }) => text).join("");
