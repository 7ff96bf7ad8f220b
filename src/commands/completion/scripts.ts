// Each script passes the words up to the cursor to evt, which prints a line for each candidate: the word, a tab and
// a description. The scripts quote a candidate and never expand it, as a name can hold any text.

export const SUGGESTING_VERB = '__complete';

/** evt prints only this line to ask the shell to complete file names. */
export const FILES = '\tfiles';

const BASH = `# evt completion for bash
_evt() {
  local typed="\${COMP_LINE:0:COMP_POINT}" words=() word='' quote='' begun='' character index line tail
  # Bash's own COMP_WORDS is split at colons and equals signs, which URLs and types hold.
  for ((index = 0; index < \${#typed}; index++)); do
    character="\${typed:index:1}"
    if [[ $character == "$quote" ]]; then quote=''
    elif [[ $character == '\\' && $quote != "'" ]]; then index=$((index + 1)); word+="\${typed:index:1}"; begun=1
    elif [[ -n $quote ]]; then word+="$character"
    elif [[ $character == [\\'\\"] ]]; then quote="$character"; begun=1
    elif [[ $character == [[:space:]] ]]; then [[ -z $begun ]] || words+=("$word"); word=''; begun=''
    else word+="$character"; begun=1
    fi
  done
  # Bash replaces only what follows the last colon or equals sign.
  tail="\${2//\\\\/}"
  COMPREPLY=()
  while IFS= read -r line; do
    if [[ $line == $'\\tfiles' ]]; then compopt -o default 2>/dev/null; return; fi
    line="\${line%%$'\\t'*}"
    if [[ $word == *"$tail" ]]; then line="\${line:\${#word}-\${#tail}}"; fi
    if [[ -z $quote ]]; then printf -v line %q "$line"
    elif [[ $line == *[\\'\\"\\$\\\`\\\\!]* ]]; then continue
    fi
    COMPREPLY+=("$line")
  done < <(command evt ${SUGGESTING_VERB} -- "\${words[@]:1}" "$word" 2>/dev/null </dev/null)
}
complete -F _evt evt
`;

const ZSH = `# evt completion for zsh
# zsh refuses a * that matches no file, and so would refuse: evt tail $.Order.*
alias evt='noglob evt'
_evt() {
  local line
  local -a found
  for line in \${(f)"$(command evt ${SUGGESTING_VERB} -- "\${(@Q)words[2,CURRENT-1]}" "\${(Q)PREFIX}" 2>/dev/null </dev/null)"}; do
    if [[ $line == $'\\tfiles' ]]; then _files; return; fi
    found+=("\${\${\${\${line//\\\\/\\\\\\\\}//:/\\\\:}/$'\\t'/:}%$'\\t'}")
  done
  _describe evt found
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
compdef _evt evt
`;

const FISH = `# evt completion for fish
function __evt_suggest
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l plain (string unescape -- "$word"; or echo "$word")
    set -l found (command evt ${SUGGESTING_VERB} -- $words[2..] "$plain" 2>/dev/null </dev/null)
    if test "$found" = \\tfiles
        __fish_complete_path "$word"
    else
        string join \\n -- $found
    end
end
complete -c evt -e
complete -c evt -f -a '(__evt_suggest)'
`;

export const SCRIPTS = { bash: BASH, zsh: ZSH, fish: FISH };
