import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** Allocates native memory from many kinds of Java frame, and answers as places.py does. */
public class Places {
    static final int WARM_UP = 20000;
    static final List<Object> kept = new ArrayList<>();
    static StringJoiner truths;

    static Object note(int size) {
        StringBuilder text = new StringBuilder();
        StackTraceElement[] frames = new Throwable().getStackTrace();
        for (int i = 1; i < frames.length; i++) {
            if (frames[i].getClassName().startsWith("Places")) {
                text.append(frames[i].getClassName() + "." + frames[i].getMethodName() + " "
                            + frames[i].getFileName() + ":" + frames[i].getLineNumber() + ";");
            }
        }
        return truths.add("[" + size + ",\"" + text + "\"]");
    }

    static void keep(Object holder, int size) {
        if (size > 0) {
            kept.add(holder);
        }
    }

    /** Warming up takes the same branches, or the compiled code would leave them out. */
    static void take(int size, boolean isNoted) {
        keep(ByteBuffer.allocateDirect(size), size); Object unused = isNoted ? note(size) : null;
    }

    static void inlined(int size, boolean isNoted) {
        take(size, isNoted);
    }

    static synchronized void withManyArguments(int size, long a, long b, long c, long d, long e, long f, long g, boolean isNoted) {
        inlined(size + (int) (a + b + c + d + e + f + g), isNoted);
    }

    static void interpreted(int size, boolean isNoted) {
        withManyArguments(size, 0, 0, 0, 0, 0, 0, 0, isNoted);
    }

    static void outer(int size, boolean isNoted) {
        interpreted(size, isNoted);
    }

    static class Shape {
        int sides() {
            return 0;
        }
    }

    static class Square extends Shape {
        int sides() {
            return 4;
        }
    }

    static void loadAndTake(int size, boolean isNoted) throws Exception {
        if (size > 0) {
            Class.forName("Places$Square");
        }
        take(size, isNoted);
    }

    /** Its code assumes that Shape has no subclass, and is thrown away in the midst of the call. */
    static int deoptimized(Shape shape, int size, boolean isNoted) throws Exception {
        loadAndTake(size, isNoted);
        return shape.sides();
    }

    static void warmUp() throws Exception {
        truths = new StringJoiner("");
        for (int i = 0; i < WARM_UP; i++) {
            outer(0, i % 500 == 0);
            deoptimized(new Shape(), 0, i % 500 == 0);
        }
    }

    static void calls() throws Exception {
        outer(80008, true);
        deoptimized(new Shape(), 80016, true);
        Thread thread = new Thread(() -> outer(80024, true));
        thread.start();
        thread.join();
        Places.class.getDeclaredMethod("outer", int.class, boolean.class).invoke(null, 80032, true);
    }

    static void virtual() throws Exception {
        Runnable work = () -> outer(80040, true);
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work)).join();
    }

    static void deflaters() {
        for (int i = 0; i < 100; i++) {
            kept.add(new Deflater()); Object unused = i == 0 ? note(0) : null;
        }
    }

    static void inflaters() {
        for (int i = 0; i < 4000; i++) {
            kept.add(new Inflater()); Object unused = i == 0 ? note(0) : null;
        }
    }

    static void buffers() {
        for (int i = 0; i < 30; i++) {
            kept.add(ByteBuffer.allocateDirect(1 << 20)); Object unused = i == 0 ? note(0) : null;
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        if (arguments.length > 0) {
            warmUp();
        }
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;) {
            truths = new StringJoiner(",", "[", "]");
            Places.class.getDeclaredMethod(line).invoke(null);
            System.out.println(truths);
        }
    }
}
