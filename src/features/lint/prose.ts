// Judgements of a description's wording, in English and Korean.

const ABBREVIATION = /\b(e\.g|i\.e|vs|approx|incl|cf)\.|\betc\.(?=\s*[a-z,)])|^\s*\d+\.(?=\s)/gm;
const SENTENCE_END = new RegExp(
  [
    /[.!?]+["'”)]*(?=\s|$)|[。！？]/,
    // Korean is often written with no space after a full stop, or with no full stop at all.
    /(?<=[가-힣])[.!?]+|(?<=니다|세요|시오|[한된는있없]다)(?=\s)/,
    /\n\s*\n|\n\s*[-*•]\s/,
  ]
    .map(({ source }) => source)
    .join("|"),
);

export function sentenceCount(text: string): number {
  const pieces = text.normalize("NFC").replace(ABBREVIATION, "").split(SENTENCE_END);
  return pieces.filter((piece) => /\p{L}{2}/u.test(piece)).length;
}

const WHEN_NOT = [
  /(\bnot|n['’]t|\bnever|\bavoid) (be |to )?(us(e|ed|ing)|call(ed|ing)?|invok(e|ed|ing))\b/i,
  /(\bnot|n['’]t) (for|(meant|intended|suitable|suited|designed|appropriate) (for|to))\b|\bunsuitable\b/i,
  /\b(use|call|prefer|try)\b[^.]*\binstead\b(?! of)|\binstead,? (use|call)\b|\bavoid (it|this)\b/i,
  /\b(use|call)( it| this| this tool)? only\b|\bonly (use|call)\b/i,
  /((사용|호출|이용)(하|되)지|쓰지|쓰이지|부르지)[는도]? ?(마|말|않)|((사용|호출|이용)(하면|해서는|해선)|쓰면|써서는) ?안/,
  /(사용|호출|이용)(을|를)? ?(금지|불가|할 수 없|피하)|쓸 수 없|(적합|적절)하지 않|부적합|맞지 않|용(도|도구)?[가이] 아[니닙님닌]/,
  /대신(에)? [^.]*(사용|쓰|쓴|씁|호출|이용)|(에만|때만|로만) ?(사용|쓰|쓴|씁|호출|이용)/,
];

export function saysWhenNot(text: string): boolean {
  const line = text.normalize("NFC").replace(/\s+/g, " ");
  return WHEN_NOT.some((pattern) => pattern.test(line));
}

const SHOUT = new RegExp(
  [
    /\b(MUST|NEVER|ALWAYS|IMPORTANT|MANDATORY|URGENT|REQUIRED|ABSOLUTELY|IMMEDIATELY|ONLY|DO NOT|DON'T|USE THIS)\b/,
    // These two are also the names of log levels.
    /(?<=^|[.\n*]\s*)(CRITICAL|WARNING)(?=[:!])/,
    /!{2,}|[⚠🚨❗‼]/u,
    // 절대 is also the "absolute" of a path or a value.
    /무조건|절대로|절대(?! ?(경로|값|주소|좌표|위치|시간|시각|오차|온도|참조|적|[A-Z]))|\[(중요|필수|경고)\]|(중요|필수|경고)!|\*\*(반드시|중요)|반드시(?=[^.\n]*!)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gu",
);

export const shoutsIn = (text: string): string[] => [...new Set(text.normalize("NFC").match(SHOUT))];
