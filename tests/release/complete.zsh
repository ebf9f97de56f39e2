# Usage: zsh -f complete.zsh FOLDER LINE
# Types LINE and a tab into a zsh that has FOLDER's completions, and prints what the line becomes.
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'show() { print -r -- "<<$BUFFER>"">"; exit }; zle -N show; bindkey ^G show; print RE""ADY'
zpty -r shell output '*READY*'
zpty -w -n shell "$2"$'\t\a'
zpty -r shell output '*<<*>>*'
print -r -- ${${output##*<<}%%>>*}
